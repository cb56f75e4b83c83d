// One thread's share of a job: the forward pass, the adjoint method, and tangents.
#pragma once

#include "layout.hpp"
#include "stack.hpp"

namespace hqnn::engine {

class Worker {
 public:
  /// `saving` is where the forward pass leaves its states for a later job, or null.
  Worker(const Program& program, const Job& job, const Schedule& schedule, const Layout& layout,
         Complex* saving);

  void run(size_t task);

 private:
  void load(Complex* states, Rows<const Complex> rows, size_t item = 0) const;
  void store(const Complex* states, Rows<Complex> rows, size_t item = 0) const;
  void load_initial();
  void forward();
  void read_out();
  void seed_bra(size_t seed, Complex* bra, std::vector<char>& is_live);
  void add_slopes(const Reading& reading, const Complex* bra, const Complex* ket, size_t seed,
                  const std::vector<char>& is_live);
  void backward(size_t first_seed, size_t n_bras);
  void add_generators(const Reading& reading, size_t target, Complex* tangent);
  void remove_phase(Complex* tangent);
  void carry_tangents(size_t first_target, size_t n_tangents);

  [[nodiscard]] Complex* carried(size_t index) const { return state_ + (1 + index) * stack_size_; }
  /// Where the selected rows keep a reading's state. After the last comes the final state.
  [[nodiscard]] Complex* kept(size_t reading) const;
  /// What the state is paired with in an expectation: <s|P|s>, or Tr(P rho) = <1|P|rho>.
  [[nodiscard]] const Complex* dual() const { return identity_ ? identity_ : state_; }

  const Program& program_;
  const Job& job_;
  const Schedule& schedule_;
  const Layout& layout_;
  Complex* const shared_;  // the states of all rows that are being saved, or were
  const size_t stack_size_;
  Stack stack_;
  Buffer memory_;
  Complex* const state_;
  Complex* identity_ = nullptr;
  std::unique_ptr<double[]> lines_;
  std::vector<std::vector<char>> is_live_;  // for each bra, the ops in its light cone

  size_t first_row_ = 0, n_rows_ = 0;
  size_t size_ = 0;  // the amplitudes of the selected rows
};

}  // namespace hqnn::engine
