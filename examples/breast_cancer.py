"""Train a hybrid classifier on scikit-learn's breast-cancer data, and print its diagnosis."""

import torch
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from hqnn_forge import diagnose
from hqnn_forge.models import HybridBinaryClassifier

EPOCHS = 20
BATCH_SIZE = 64

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
scaler = StandardScaler().fit(X_train)  # the held-out rows must not shape the scaling
X_train, X_test, y_train, y_test = (
    torch.tensor(values, dtype=torch.float32)
    for values in (scaler.transform(X_train), scaler.transform(X_test), y_train, y_test)
)

torch.manual_seed(0)
model = HybridBinaryClassifier(n_input_features=X.shape[1], n_qubits=4, n_layers=2)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for _ in range(EPOCHS):
    for rows in torch.randperm(len(X_train)).split(BATCH_SIZE):
        optimizer.zero_grad()
        logits = model(X_train[rows]).squeeze(1)
        torch.nn.functional.binary_cross_entropy_with_logits(logits, y_train[rows]).backward()
        optimizer.step()

accuracy = (model.predict(X_test) == y_test).float().mean()
print(f"Held-out accuracy: {accuracy:.1%} of {len(X_test)} rows\n")
print(diagnose(model, X_train, y_train.long()))
