// bfloat16 without shuffles. A register of 32-bit words holds two registers' worth of elements: the
// even ones in the low halves and the odd ones in the high. An elementwise kernel does not care
// which lane has which element, so long as all its operands agree.
#pragma once

#include "cpu/kernels/unit.h"

namespace nonlin::NONLIN_ISA {

// The storage type of an operand that is read and written so.
enum class PairedBFloat16 : uint16_t {};

template <class V, class Storage>
NL_FN V load_lanes(const Storage* from) {
  return V::load(from);
}

template <bool kStream, class V, class Storage>
NL_FN void store_lanes(V lanes, Storage* to) {
  lanes.template store<kStream>(to);
}

template <class V, class Storage>
NL_FN V look_up_lanes(const float* table, const Storage* index) {
  return V::look_up(table, index);
}

#ifdef NONLIN_PORTABLE

using FastBFloat16 = BFloat16;

#else

using FastBFloat16 = PairedBFloat16;

namespace paired {

using Floats = Unit<float>;
using Register = Floats::Register;
using Words = Floats::BitsTag;
using Halves = hn::Repartition<uint16_t, Words>;
inline constexpr int kElements = 2 * Floats::kLanes;

template <int kRegister>
NL_FN Register load(const PairedBFloat16* from) {
  const auto* bits = reinterpret_cast<const uint16_t*>(from + kRegister / 2 * kElements);
  const auto words = hn::BitCast(Words{}, hn::LoadU(Halves{}, bits));
  return hn::BitCast(Floats::Tag{}, kRegister % 2 == 0
                                        ? hn::ShiftLeft<16>(words)
                                        : hn::And(words, hn::Set(Words{}, 0xffff0000)));
}

// Rounds to nearest even. A NaN's low half must be zero, as it is for every NaN that arithmetic on
// bfloat16 inputs makes.
template <bool kStream>
NL_FN void store(Register even, Register odd, PairedBFloat16* to) {
  const Halves d;
  const auto high = hn::OddEven(hn::BitCast(d, odd),
                                hn::BitCast(d, hn::ShiftRight<16>(hn::BitCast(Words{}, even))));
  const auto low = hn::OddEven(hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(Words{}, odd))),
                               hn::BitCast(d, even));
  // The carry out of low + 0x7fff + (high & 1); the average keeps the 17th bit.
  const auto bias = hn::Or(hn::And(high, hn::Set(d, 1)), hn::Set(d, 0x7ffe));
  store_vector<kStream>(high + hn::ShiftRight<15>(hn::AverageRound(low, bias)), d,
                        reinterpret_cast<uint16_t*>(to));
}

}  // namespace paired

template <class V>
NL_FN V load_lanes(const PairedBFloat16* from) {
  static_assert(V::kRegisters == 4);
  return V::of(paired::load<0>(from), paired::load<1>(from), paired::load<2>(from),
               paired::load<3>(from));
}

template <bool kStream, class V>
NL_FN void store_lanes(V lanes, PairedBFloat16* to) {
  paired::store<kStream>(lanes.part[0], lanes.part[1], to);
  paired::store<kStream>(lanes.part[2], lanes.part[3], to + paired::kElements);
}

template <class V>
NL_FN V look_up_lanes(const float* table, const PairedBFloat16* index) {
  using paired::Floats;
  const PairedBFloat16* next = index + paired::kElements;
  return V::of(Floats::look_up<2, 0>(table, index), Floats::look_up<2, 1>(table, index),
               Floats::look_up<2, 0>(table, next), Floats::look_up<2, 1>(table, next));
}

#endif

}  // namespace nonlin::NONLIN_ISA
