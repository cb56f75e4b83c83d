"""A user's own training loop, in which each circuit means what it means in PennyLane."""

import numpy as np
import torch
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold

from hqnn_forge import accelerate
from hqnn_forge.kernels import PathRecorder

from . import data

N_FOLDS = 5


def train(model, X, y, leaves_out, epochs=30):
    X, y = torch.tensor(X, dtype=torch.float32), torch.tensor(y)
    trained = [parameter for name, parameter in model.named_parameters() if name != leaves_out]
    optimizer, recorder = torch.optim.Adam(trained, lr=0.03), PathRecorder(accelerate(model))
    for _ in range(epochs):
        for rows in torch.randperm(len(X)).tensor_split(len(X) // 32):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(X[rows]), y[rows])
            loss.backward()
            optimizer.step()
        recorder.record(loss)
    return recorder.path


def held_out_accuracies(study, data_set):
    """The balanced accuracy of each fold. The preparation too sees only the training rows."""
    (X, y), scores = data.load(data_set), []
    for fold, (seen, unseen) in enumerate(StratifiedKFold(N_FOLDS).split(X, y)):
        prepared = study.preparation().fit(X[seen]).transform(X)
        torch.manual_seed(fold)
        model = study.model(data_set, prepared.shape[1])
        train(model, prepared[seen], y[seen], study.leaves_out)
        guesses = model(torch.tensor(prepared[unseen], dtype=torch.float32)).argmax(dim=1)
        scores.append(balanced_accuracy_score(y[unseen], guesses))
    return np.array(scores)
