// The kernels of one op.
#pragma once

#include "core/passes/select.h"
#include "cuda/kernels/row_body.h"
#include "cuda/kernels/sum_body.h"
#include "cuda/launchers.h"

namespace nonlin::cuda {

template <template <class> class Op, int kSize>
struct PassLauncher {
  const Job& job;
  const Launch& plans;

  template <class Pass>
  void operator()(std::type_identity<Pass> /*pass*/) const {
    const auto pass = make_pass<Pass, ComputeOfSize<kSize>>(job.params.data());
    if constexpr (Op<float>::kAbout.family == NONLIN_ROW) {
      launch(RowBody<Pass, kSize>{plans.rows, pass}, plans.rows.blocks, job.options.stream,
             plans.rows.cache_bytes);
    } else {
      launch_elementwise(pass, plans.elementwise);
    }
  }

  template <class Pass>
  void launch_elementwise(const Pass& pass, const Plan& plan) const {
    constexpr bool kEndsInWeight = (Pass::kWeights >> (Pass::kOperands - 1)) != 0;
    if constexpr (kEndsInWeight && Op<float>::kAbout.weight.role == NONLIN_ROLE_WEIGHT) {
      if (job.loop.summed >= 0) {
        return launch(SumBody<Pass, kSize>{plan.tiles, plan.sums, pass},
                      plan.sums.groups * plan.sums.parts.divisor, job.options.stream);
      }
    }
    launch(MapBody<Pass, kSize>{plan.tiles, pass}, plan.tiles.tiles, job.options.stream);
  }
};

template <template <class> class Op>
void launch_op(const Job& job, const Launch& plans) {
  switch (size_of(job.id.dtype)) {
    case 8:
      return visit_pass<Op, double>(job.id, PassLauncher<Op, 8>{job, plans});
    case 4:
      return visit_pass<Op, float>(job.id, PassLauncher<Op, 4>{job, plans});
    default:
      return visit_pass<Op, float>(job.id, PassLauncher<Op, 2>{job, plans});
  }
}

}  // namespace nonlin::cuda
