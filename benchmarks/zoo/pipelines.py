"""The scikit-learn pipelines, fitted on random rows."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVR

ROWS, COLUMNS = 200, 5


def numbers(random):
    return random.normal(3, [1, 2, 0.5, 4, 1], (ROWS, COLUMNS)).astype(np.float32)


def with_gaps(random):
    rows = numbers(random)
    rows[np.arange(0, ROWS, 3), random.integers(COLUMNS, size=len(rows[::3]))] = np.nan
    return rows


def words(random):
    return random.choice(["red", "green", "blue", "grey"], (ROWS, 3))


@dataclass
class Recipe:
    pipeline: Pipeline
    draw: object = numbers
    classes: tuple = ()

    def fitted(self, random):
        rows = self.draw(random)
        signal = np.char.str_len(rows) if rows.dtype.kind == "U" else np.nan_to_num(rows)
        target = signal @ random.normal(size=rows.shape[1]) + random.normal(size=ROWS)
        if self.classes:
            ranks = target.argsort().argsort()
            target = np.array(self.classes)[ranks * len(self.classes) // ROWS]
        return self.pipeline.fit(rows, target)


def recipe(*steps, **options):
    return Recipe(make_pipeline(*steps), **options)


THREE = (0, 1, 2)
PIPELINES = {
    "logistic": recipe(StandardScaler(), LogisticRegression(), classes=("low", "mid", "high")),
    "forest": recipe(StandardScaler(), RandomForestClassifier(8, max_depth=4), classes=THREE),
    "boosting": recipe(MinMaxScaler(), GradientBoostingRegressor(n_estimators=10)),
    "knn_imputer": recipe(KNNImputer(n_neighbors=3), Ridge(), draw=with_gaps),
    "mean_imputer": recipe(SimpleImputer(), GaussianNB(), draw=with_gaps, classes=THREE),
    "one_hot": recipe(OneHotEncoder(), LogisticRegression(), draw=words, classes=(0, 1)),
    "perceptron": recipe(StandardScaler(), MLPClassifier((16,), max_iter=50), classes=THREE),
    "svr": recipe(StandardScaler(), PCA(3), SVR()),
    "neighbours": recipe(StandardScaler(), KNeighborsClassifier(3), classes=THREE),
    "kmeans": recipe(StandardScaler(), KMeans(3)),
}
