// The whole library. Its functions read the caller's memory through views and keep no reference to
// it, may be called from several threads at once, and throw std::invalid_argument on bad input.
#pragma once

#include "hqnn/entanglement.hpp"
#include "hqnn/features.hpp"
#include "hqnn/gram.hpp"
#include "hqnn/inert.hpp"
#include "hqnn/isa.hpp"
#include "hqnn/pauli.hpp"
#include "hqnn/separation.hpp"
#include "hqnn/threads.hpp"
#include "hqnn/view.hpp"
#include "hqnn/walks.hpp"
