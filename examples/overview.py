"""One tree beside three ensembles, on two noisy half moons: the README's picture."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.svm import SVC

import committee

X, y = make_moons(300, noise=0.3, random_state=0)
X_test, y_test = make_moons(10_000, noise=0.3, random_state=1)
forest = committee.RandomForestClassifier(random_state=0)
boosting = committee.GradientBoostingClassifier(random_state=0)
models = {
    "One tree": committee.DecisionTreeClassifier(random_state=0),
    "Forest": forest,
    "Boosting": boosting,
    "Both, stacked with an SVM": committee.StackingClassifier(
        [("forest", forest), ("boosting", boosting), ("svm", SVC())]
    ),
}

across, up = np.meshgrid(np.linspace(-1.8, 2.8, 200), np.linspace(-1.4, 1.9, 150))
figure = Figure(figsize=(11, 2.4), layout="constrained")
for ax, (name, model) in zip(figure.subplots(1, 4), models.items(), strict=True):
    error = 1 - model.fit(X, y).score(X_test, y_test)
    print(f"{name}: {error:.1%}")
    said = model.predict_proba(np.c_[across.ravel(), up.ravel()])[:, 1].reshape(up.shape)
    ax.pcolormesh(across, up, said, cmap="RdBu", vmin=-0.8, vmax=1.8)
    ax.scatter(*X.T, c=y, cmap="RdBu", vmin=-0.1, vmax=1.1, s=6, linewidths=0)
    ax.set_title(f"{name}\n{error:.1%} wrong on new points", fontsize=10)
    ax.set(xlim=(-1.8, 2.8), ylim=(-1.4, 1.9))
    ax.set_axis_off()
figure.savefig("overview.png", dpi=110)
