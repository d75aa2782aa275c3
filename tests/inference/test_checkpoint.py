import zipfile
from pathlib import Path

import pytest
import torch
from torch import nn

from cilo_torch import oracles, predictors
from cilo_torch.inference import _archive, load, pack, save
from cilo_torch.predictors import Scaled
from tests import problems


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ckpt"


@pytest.mark.parametrize("name", problems.NAMES)
def test_every_oracle_comes_back(path, name, maximize):
    oracle = problems.make(name, maximize).oracle
    model, features = nn.Linear(3, oracle.dim), torch.randn(20, 3)
    save(path, model, oracle)
    if name in ("function", "lp-cuts"):  # They hold code, which a checkpoint never does.
        with pytest.raises(ValueError, match="oracle="):
            load(path)
    else:
        assert torch.equal(load(path).decide(features), oracle(model(features)))


@pytest.mark.parametrize("kind", [predictors.Linear, predictors.SharedLinear, predictors.MLP])
def test_every_predictor_comes_back_with_its_scaling_and_precision(path, kind):
    features = 9 + 5 * torch.randn(20, 4, 3, dtype=torch.float64)
    model = Scaled.from_data(kind(3, 4), features, 7 * torch.randn(20, 4))
    save(path, model, oracles.Simplex(4))
    assert torch.equal(load(path).predictor(features), model(features))


def test_own_code_must_be_passed_back(path):
    def network():
        return nn.Sequential(nn.Linear(3, 5), nn.Tanh())

    oracle, features = problems.make("function").oracle, torch.randn(20, 3)
    model = Scaled.from_data(network(), features, torch.randn(20, 5))
    save(path, model, oracle)
    with pytest.raises(ValueError, match="oracle="):
        load(path, predictor=network())
    with pytest.raises(ValueError, match=r"Sequential.*predictor="):
        load(path, oracle=oracle)
    loaded = load(path, predictor=network(), oracle=oracle)
    assert torch.equal(loaded.decide(features), oracle(model(features)))


def test_bad_files_are_named(path):
    save(path, nn.Linear(3, 4), oracles.Simplex(4))
    whole, contents = path.read_bytes(), torch.load(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match="cut short"):
        load(path)
    torch.save({"weights": torch.ones(2)}, path)
    with pytest.raises(ValueError, match="not a cilo_torch checkpoint"):
        load(path)
    contents["cilo_torch"]["format_version"] += 1
    torch.save(contents, path)
    with pytest.raises(ValueError, match="upgrade"):
        load(path)


def test_an_archive_past_the_limit_is_refused_before_it_is_unpacked(path, monkeypatch):
    save(path, nn.Linear(3, 4), oracles.Simplex(4))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("archive/data/99", b"")
        archive.getinfo("archive/data/99").file_size = 10**9
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(ValueError, match=r"model.ckpt would unpack to 1,000 MB. The limit"):
        load(path)


def test_a_large_model_opens_up_to_the_limit(path, monkeypatch):
    save(path, nn.Linear(300, 400), oracles.Simplex(400))
    monkeypatch.setattr(_archive, "MAX_GROWTH", 0)
    assert load(path).oracle.dim == 400
    monkeypatch.setattr(_archive, "MAX_BYTES", 300 * 400 * 4)
    with pytest.raises(ValueError, match="limit"):
        load(path)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["predictor", "arguments", "hidden"], [10**11], "do not fit"),
        (["predictor", "arguments", "in_features"], 10**30, "predictor .* cannot be built"),
        (["predictor", "arguments", "hidden"], [1] * 1000, "more layers"),
        (["oracle", "objective", "known_costs"], torch.zeros(1).expand(10**11), "limit"),
        (["oracle", "dim"], 10**11, "stored with 100000000000"),
    ],
)
def test_declared_sizes_are_checked_before_they_are_allocated(path, keys, value, message):
    contents = pack(predictors.MLP(3, 4), oracles.Simplex(4))
    entry = contents["cilo_torch"]
    for key in keys[:-1]:
        entry = entry[key]
    entry[keys[-1]] = value
    torch.save(contents, path)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_format_version_1_still_opens():
    stored = Path(__file__).with_name("stored")
    expected = torch.load(stored / "format_1_expected.pt")
    model = load(stored / "format_1.ckpt")
    torch.testing.assert_close(model.predictor(expected["features"]), expected["costs"])
    assert torch.equal(model.decide(expected["features"]), expected["decisions"])
