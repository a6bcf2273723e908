"""Public data sets. docs/development.md says where each comes from."""

import h5py
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import depstat as ds


@pytest.fixture
def iris(data_folder):
    table = pd.read_csv(data_folder / "iris/iris.csv")
    return [rows.drop(columns="Species").to_numpy() for _, rows in table.groupby("Species")]


def test_eckerle4(data_folder):
    y, x = np.loadtxt(data_folder / "eckerle4/Eckerle4.dat", skiprows=60).T
    assert ds.dcor(x, y) == approx(0.42754308, abs=5e-9)  # R: energy::dcor(x, y)


@pytest.mark.parametrize("name", ["Power", "Range"])
def test_heaped_columns_get_an_estimate(data_folder, name):
    planes = pd.read_csv(data_folder / "aircraft/aircraft.dat", sep=r"\s+")
    column = planes[name]
    with pytest.warns(UserWarning, match="look copied"):
        assert 8 < ds.entropy(column) < 9.5
    with pytest.warns(UserWarning, match="look copied"):
        assert ds.kl_divergence(column[planes.Period == 2], column[planes.Period == 3]) < 0.6


def test_aircraft(data_folder):
    planes = pd.read_csv(data_folder / "aircraft/aircraft.dat", sep=r"\s+").query("Period == 3")
    speed, span = np.log(planes.Speed), np.log(planes.Span)
    assert ds.dcor(speed, span) == approx(0.2804530282, abs=1e-10)  # R: energy::dcor
    assert len(planes) * ds.dcov2(speed, span) == approx(3.415107052, abs=1e-9)


def test_iris_dependence(iris):
    setosa, versicolor, _ = iris
    assert ds.dcov(setosa, versicolor) == approx(0.1025087, abs=5e-8)  # R: energy::dcov
    assert ds.dcov2(setosa, versicolor, unbiased=True) == approx(-0.002748351, abs=5e-10)  # dcovU
    assert ds.dcor2(setosa, versicolor, unbiased=True) == approx(-0.0271709, abs=5e-8)  # bcdcor


def test_iris_species(iris):
    energies = [ds.energy_distance(iris[i], iris[j]) for i, j in [(0, 1), (0, 2), (1, 2)]]
    assert 25 * sum(energies) == approx(357.7119286, abs=1e-7)  # R: energy::eqdist.e


def test_prostate_forward_selection(data_folder):
    men = pd.read_csv(data_folder / "prostate/prostate.csv").query("train")
    X = men.drop(columns=["lpsa", "train"])
    X = (X - X.mean()) / X.std()
    chosen = [ds.screen(X, men.lpsa, measure="dcor2_unbiased").top(1).names[0]]
    scores = []
    for _ in range(4):
        partial = {c: ds.partial_dcor(X[c], men.lpsa, X[chosen]) for c in X if c not in chosen}
        chosen.append(max(partial, key=partial.get))
        scores.append(partial[chosen[-1]])
    assert chosen == ["lcavol", "lweight", "svi", "gleason", "lbph"]
    assert scores == approx([0.2244342258, 0.198342247, 0.1551545527, 0.03259838545], abs=1e-9)


def test_golub_screen(data_folder):
    table = pd.read_csv(data_folder / "golub/golub.csv.gz")
    top = ds.screen(table.drop(columns="aml"), table.aml).top(3)
    assert list(top.names) == ["M27891_at", "X95735_at", "M27783_s_at"]
    assert top.statistic == approx([0.855095, 0.835876, 0.825421], abs=5e-7)


def test_pbmc_cell_types(data_folder):
    with h5py.File(data_folder / "pbmc68k_reduced/10x_pbmc68k_reduced.h5ad") as file:
        components = file["obsm/X_pca"][:]
        labels = file["obs/bulk_labels"]
        types = labels["categories"].asstr()[:][labels["codes"][:]]
    a, b = components[types == "CD14+ Monocyte"], components[types == "Dendritic"]
    assert ds.energy_distance(a, b) == approx(6.68061192, abs=5e-9)
    assert ds.energy_distance(a, b, unbiased=True) == approx(6.53108257, abs=5e-9)
    assert ds.energy_distance(a, b, metric=ds.Euclidean(2)) == approx(178.2622604, abs=5e-8)
