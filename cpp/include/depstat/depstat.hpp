// All of depstat's C++ core. It needs C++20 and Eigen, and uses OpenMP if that is on.
#pragma once

#include "depstat/geometry/discrete.hpp"
#include "depstat/geometry/euclidean.hpp"
#include "depstat/geometry/exponential.hpp"
#include "depstat/geometry/genotype.hpp"
#include "depstat/geometry/manhattan.hpp"
#include "depstat/geometry/precomputed.hpp"
#include "depstat/inference/tests.hpp"
#include "depstat/screening/network.hpp"
#include "depstat/screening/screen.hpp"
#include "depstat/statistics/bandwidth.hpp"
#include "depstat/statistics/energy.hpp"
#include "depstat/statistics/joint_hsic.hpp"
#include "depstat/statistics/kl_divergence.hpp"
#include "depstat/statistics/negative_type.hpp"
#include "depstat/statistics/partial.hpp"
#include "depstat/support/finite.hpp"
