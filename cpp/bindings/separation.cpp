#include "src/separation.hpp"

#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "arrays.hpp"
#include "run.hpp"
#include "src/spectrum.hpp"

namespace hqnn::bindings {
namespace {

using namespace py::literals;
using std::size_t;

/// Matrices of float32 or float64 that stand side by side.
using Groups = std::vector<py::array>;

template <class T>
bool add_if_of_type(Features& features, const py::array& group) {
  if (!py::isinstance<py::array_t<T>>(group)) return false;
  constexpr py::ssize_t size = sizeof(T);
  features.add_columns(static_cast<const T*>(group.data()), group.shape(1), group.strides(0) / size,
                       group.strides(1) / size);
  return true;
}

Features features_of(const Groups& groups) {
  Features features(groups.at(0).shape(0));
  for (const auto& group : groups) {
    require(group.ndim() == 2 && static_cast<size_t>(group.shape(0)) == features.rows(),
            "the groups of columns must be matrices of equal height");
    require(group.flags() & kAligned, "the groups of columns must be aligned in memory");
    require(add_if_of_type<double>(features, group) || add_if_of_type<float>(features, group),
            "the groups of columns must be float32 or float64");
  }
  check_feature_shape(features.rows(), features.cols(), 0);
  return features;
}

Features features_of(const Groups& groups, const Scales& scales) {
  Features features = features_of(groups);
  require(features.cols() == scales.size(), "each column needs one scale");
  return features;
}

Labels labels_of(const CArray<bool>& positive, const Features& features) {
  require(static_cast<size_t>(positive.size()) == features.rows(), "each row needs one label");
  return {reinterpret_cast<const std::int8_t*>(positive.data()), features.rows()};
}

std::span<const size_t> rows_of(const CArray<py::ssize_t>& rows, const Features& features) {
  const std::span view(reinterpret_cast<const size_t*>(rows.data()), rows.size());
  require(std::ranges::all_of(view, [&](size_t row) { return row < features.rows(); }),
          "a row index is out of range");
  return view;
}

template <class T>
py::bytes pack(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
void unpack(py::handle packed, std::vector<T>& values) {
  const auto bytes = packed.cast<std::string_view>();
  values.resize(bytes.size() / sizeof(T));
  std::copy_n(bytes.data(), values.size() * sizeof(T), reinterpret_cast<char*>(values.data()));
}

// Dask's workers pass summaries to each other by pickling them.
py::tuple state_of(const Summary& s) {
  return py::make_tuple(s.cols(), s.counts, s.within.rows, pack(s.bounds.low), pack(s.bounds.high),
                        pack(s.scales), pack(s.columns), pack(s.within.values));
}

Summary summary_from(const py::tuple& state) {
  const auto cols = state[0].cast<size_t>();
  require(cols > 0 && cols == py::len(state[5]) / sizeof(double), "the summary is damaged");
  Summary s(cols);
  s.counts = state[1].cast<decltype(s.counts)>();
  s.within.rows = state[2].cast<size_t>();
  unpack(state[3], s.bounds.low);
  unpack(state[4], s.bounds.high);
  unpack(state[5], s.scales);
  unpack(state[6], s.columns);
  unpack(state[7], s.within.values);
  const size_t height = s.within.rows == cols ? s.within.stride() : s.within.rows;
  const auto is_scale = [](double scale) { return scale > 0 && std::isfinite(scale); };
  require(s.bounds.low.size() == cols && s.bounds.high.size() == s.bounds.low.size() &&
              s.columns.size() == cols && std::ranges::all_of(s.scales, is_scale) &&
              s.within.rows <= cols && s.within.values.size() == height * s.within.stride(),
          "the summary is damaged");
  return s;
}

void bind_summary(py::module_& m) {
  py::class_<Summary>(m, "Summary")
      .def(py::pickle(&state_of, &summary_from))
      .def_readonly("counts", &Summary::counts)
      .def("merged",
           [](Summary total, const Summary& other) {
             require(total.cols() == other.cols(), "summaries must have the same columns");
             run([&] { total.merge(other); });
             return total;
           })
      .def("fisher_ratio",
           [](const Summary& s) { return run([&] { return fisher_discriminant_ratio(s); }); })
      .def("effective_rank",
           [](const Summary& s) {
             return run([&] { return covariance_measures(s).effective_rank; });
           })
      .def("distance_factor", [](const Summary& s) { return DistanceScale(s.bounds).factor; })
      .def("distance_scales", [](const Summary& s) { return DistanceScale(s.bounds).columns; })
      .def("rms_distances", &rms_distances)
      .def("measures", [](const Summary& s, double within_sum, double between_sum) {
        const auto r = run([&] { return separation_measures(s, {within_sum, between_sum}); });
        return py::make_tuple(r.n_samples, r.n_features, r.mean_within_distance,
                              r.mean_between_distance, r.distance_ratio, r.fisher_ratio,
                              r.effective_rank, r.kernel_alignment);
      });

  m.def(
      "summarise",
      [](const Groups& groups, const std::optional<CArray<bool>>& positive, size_t first_row,
         py::handle progress) {
        const Features features = features_of(groups);
        const Labels labels = positive ? labels_of(*positive, features) : Labels();
        return run([&] { return summarise(features, labels, first_row); }, progress);
      },
      "groups"_a, "positive"_a, "first_row"_a = 0, "progress"_a = py::none());
}

void bind_distances(py::module_& m) {
  m.def(
      "distance_sums",
      [](const Groups& groups, const CArray<bool>& positive, const Scales& scales,
         py::handle progress) {
        const Features features = features_of(groups, scales);
        const Labels labels = labels_of(positive, features);
        const auto sums = run([&] { return distance_sums(features, labels, scales); }, progress);
        return std::pair(sums.within, sums.between);
      },
      "groups"_a, "positive"_a, "scales"_a, "progress"_a = py::none());

  m.def("cross_distance_sums",
        [](const Groups& groups, const CArray<bool>& positive, const Groups& other_groups,
           const CArray<bool>& other_positive, const Scales& scales) {
          const Features ours = features_of(groups, scales);
          const Features theirs = features_of(other_groups, scales);
          const Labels labels = labels_of(positive, ours);
          const Labels other_labels = labels_of(other_positive, theirs);
          const auto sums =
              run([&] { return distance_sums(ours, labels, theirs, other_labels, scales); });
          return std::pair(sums.within, sums.between);
        });

  m.def("paired_distances", [](const Groups& groups, const CArray<py::ssize_t>& left,
                               const CArray<py::ssize_t>& right, const Scales& scales) {
    const Features features = features_of(groups, scales);
    const auto from = rows_of(left, features), to = rows_of(right, features);
    require(from.size() == to.size(), "each pair needs two rows");
    CArray<double> distances(left.size());
    double* target = distances.mutable_data();
    run([&] { paired_distances(features, from, to, scales, target); });
    return distances;
  });

  m.def("pairwise_distances",
        [](const Groups& groups, const CArray<bool>& positive, py::handle progress) {
          const Features features = features_of(groups);
          const Labels labels = labels_of(positive, features);
          const PairCounts counts = pair_counts(labels);
          CArray<double> within(counts.within), between(counts.between);
          const std::span same(within.mutable_data(), counts.within);
          const std::span different(between.mutable_data(), counts.between);
          run([&] { pairwise_distances(features, labels, same, different); }, progress);
          return std::pair(within, between);
        });
}

const Area separation([](py::module_& m) {
  m.def("check_feature_shape", &check_feature_shape);
  m.def("check_finite", [](const Groups& groups, size_t first_row) {
    const Features features = features_of(groups);
    run([&] { return find_bounds(features, first_row); });
  });
  bind_summary(m);
  bind_distances(m);
});

}  // namespace
}  // namespace hqnn::bindings
