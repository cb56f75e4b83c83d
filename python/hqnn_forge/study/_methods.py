"""What a study, a contest or an ablation sets side by side, by its name for people."""

METHOD_NAMES = {
    "path_kernel": "path kernel",
    "unthinned_path_kernel": "unthinned path kernel",
    "final_tangent_kernel": "final tangent kernel",
    "untrained_tangent_kernel": "untrained tangent kernel",
    "trained_circuit": "trained circuit",
    "oracle": "oracle",
    "model": "model",
    "frozen_circuit": "frozen circuit",
    "no_entanglement": "no entanglement",
    "no_circuit": "no circuit",
    "linear": "linear model",
    "rbf_svm": "RBF SVM",
    "rbf_svm_all_features": "RBF SVM, all features",
}
