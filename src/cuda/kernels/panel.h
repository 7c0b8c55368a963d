// Takes a transposed input through shared memory, so that it is read in whole packets.
//
// A panel is a packet for each thread of a block: kPanelRows rows of 8 packets. It arrives column
// by column, as it lies in memory, and each thread then picks its packet from one row.
#pragma once

#include "cuda/kernels/packet.h"

namespace nonlin::cuda {

template <int kSize>
struct Panel {
  static constexpr int kCount = kPacketBytes / kSize;
  static constexpr int kColumnBytes = kPanelRows * kSize;

  // Where the packet that a thread copies starts, from the first element of its own.
  static NL_DEVICE int columns_to_source(int thread) {
    return (thread >> kPacketsDownBits) - own_packet(thread) * kCount;
  }
  static NL_DEVICE int rows_to_source(int thread) {
    return (thread & ((1 << kPacketsDownBits) - 1)) * kCount - own_row(thread);
  }

  static NL_DEVICE void copy(int panel, int thread, Address source, bool inside) {
    const int to =
        start(panel, thread >> kPanelRowBits) + (thread & (kPanelRows - 1)) * kPacketBytes;
    if (inside) copy_to_shared(to, source);
  }

  // Elements outside the tensor are garbage.
  static NL_DEVICE Packet read(int panel, int thread) {
    return read_row(start(panel, own_packet(thread)) + own_row(thread) * kSize);
  }

 private:
  // Of the packets in a column. A signed division would cost several instructions.
  static constexpr int kPacketsDownBits = kPanelRowBits - (kSize == 2 ? 3 : kSize == 4 ? 2 : 1);

  static NL_DEVICE int own_packet(int thread) { return thread & ((1 << kPanelColumnBits) - 1); }
  static NL_DEVICE int own_row(int thread) { return thread >> kPanelColumnBits; }

  // Of the columns that one packet of each row spans.
  static NL_DEVICE int start(int panel, int packet) {
    return panel * kPanelBytes + packet * (kPanelBytes >> kPanelColumnBits);
  }

  static NL_DEVICE Packet read_row(int offset) {
    Packet packet = {};
    NL_UNROLL for (int i = 0; i < kCount; ++i) {
      put<kSize>(packet, i, from_shared<ElementBits<kSize>>(offset + i * kColumnBytes));
    }
    return packet;
  }
};

}  // namespace nonlin::cuda
