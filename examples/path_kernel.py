"""Build a quantum path kernel step by step, then see whether it helps on real data."""

import torch
from sklearn.datasets import load_breast_cancer
from sklearn.svm import SVC

from hqnn_forge.datasets import gaussian_xor_mixture, xor_oracle
from hqnn_forge.encoding import IsingEncodingLayer
from hqnn_forge.kernels import WeightPath, path_kernel, train_path
from hqnn_forge.study import kernel_contest

X_train, y_train = gaussian_xor_mixture(16, seed=0)
X_test, y_test = gaussian_xor_mixture(200, seed=1)

torch.manual_seed(0)
layer = IsingEncodingLayer(n_qubits=4, n_layers=15)
path = train_path(layer, X_train, y_train)
thinned = path.thin()

print(f"XOR mixture, one run: thinning keeps {len(thinned)} of the path's {len(path):,} steps")
for name, steps in {
    "path kernel": thinned,
    "final tangent kernel": WeightPath(path.weights[-1:]),
    "untrained tangent kernel": WeightPath(path.weights[:1]),
}.items():
    svm = SVC(kernel="precomputed").fit(path_kernel(layer, steps, X_train), y_train)
    print(f"  {name:<26} {svm.score(path_kernel(layer, steps, X_test, X_train), y_test):.3f}")
print(f"  {'oracle':<26} {(xor_oracle(X_test) == y_test).mean():.3f}")

cancer = load_breast_cancer()
print("\nBreast-cancer data, as `hqnn-forge path-kernel` reports on a file")
print(kernel_contest(cancer.data, cancer.target_names[cancer.target]))
