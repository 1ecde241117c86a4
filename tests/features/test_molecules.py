import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from rdkit import Chem
from rdkit.Chem import Crippen

import fewlabels
from fewlabels import InputError, Study
from fewlabels._features import column_encoders
from fewlabels._features.column_encoders import looks_like_smiles
from tests.helpers import fill_in, read_rows

pytestmark = pytest.mark.usefixtures("blank_plots")

ENDS = ["O", "N", "Cl", "C(=O)O", "c1ccccc1", "C#N", "Br", "OC"]
SMILES = ["C" * length + end for length in range(1, 9) for end in ENDS]
NEW = ["CC(C)CCO", "CC(C)Cc1ccccc1", "CCC(C)CCl"]


def log_p(smiles):
    return np.array([Crippen.MolLogP(Chem.MolFromSmiles(each)) for each in smiles])


def test_a_study_describes_each_molecule_once_and_predicts_new_ones(encoded, run):
    pl.DataFrame({"SMILES": SMILES}).write_csv("pool.csv")
    run("select pool.csv --target y --molecules smiles --id smiles --budget 24 --study s")
    assert encoded == SMILES
    fill_in("s/batch-1.csv", log_p(SMILES))

    encoded.clear()
    run("more s --budget 8")
    fill_in("s/batch-2.csv", log_p(SMILES))
    run("fit s")
    pl.DataFrame({"SMILES": [*NEW, "C1CC"]}).write_csv("new.csv")
    assert "not valid SMILES: 'C1CC'" in run("predict s new.csv --out out.csv").err
    *predicted, bad = (row["prediction"] for row in read_rows("out.csv"))
    assert np.allclose(np.array(predicted, float), log_p(NEW), atol=0.15)
    assert bad == ""
    assert encoded == [*NEW, "C1CC"]

    encoded.clear()
    reloaded = fewlabels.load("s/model.npz").predict(pl.DataFrame({"SMILES": NEW}))
    assert np.allclose(reloaded, np.array(predicted, float), atol=1e-4)

    encoded.clear()
    pl.DataFrame({"SMILES": SMILES[4:] + NEW}).write_csv("pool.csv")
    run("update s pool.csv")
    run("fit s --model linear")
    assert encoded == NEW
    assert fewlabels.load("s/model.npz").n_labels == 32


def test_bad_smiles_are_named_and_never_asked_for(capfd):
    bad = ["C1CC", "CC O", "C(C)(C)(C)(C)C", "C" * 301]
    table = pl.DataFrame({"smiles": [*bad, None, "[Na+].[Cl-]", *SMILES[:10]]})
    chosen = fewlabels.select(table, 12, molecules="smiles", random_state=0)
    assert chosen.rows.tolist() == list(range(4, 16))
    notes = " ".join(chosen.notes)
    assert "3 rows, since it is not valid SMILES: 'C1CC', 'CC O' and 'C(C)(C)(C)(C)C'" in notes
    assert "over 300 atoms" in notes
    assert not capfd.readouterr().err
    model = fewlabels.fit(chosen, np.arange(12.0))
    with pytest.warns(UserWarning, match="not valid SMILES: 'C1CC'"):
        model.predict(table[:1])


def test_reagents_are_used_beside_each_other_and_a_temperature(tmp_path):
    rows = [(a, b, t) for a in SMILES[:24:2] for b in ("O", "CCO", "CCCCCC") for t in (20, 40, 60)]
    table = pl.DataFrame(rows, ["reagent", "solvent", "temp"], orient="row")

    def truth(rows):
        return log_p(rows["reagent"]) - log_p(rows["solvent"]) / 2 + rows["temp"].to_numpy() / 20

    study = Study.create(tmp_path, table, "y", molecules=["reagent", "solvent"], random_state=0)
    chosen = study.ask(40).rows
    study.tell(chosen, truth(table)[chosen])
    model, unseen = study.fit(), table[:9].with_columns(reagent=pl.lit("CCCCCl"))
    assert np.allclose(model.predict(table), truth(table), atol=0.1)
    # As a mere category, a new reagent would get the average one's effect.
    gap = log_p(["CCCCCl"])[0] - log_p(table["reagent"]).mean()
    with pytest.warns(UserWarning, match="CCCCCl"):
        assert np.abs(model.predict(unseen) - truth(unseen)).max() < gap / 2


def test_smiles_are_never_dropped_in_silence(run, refused):
    table = pl.DataFrame({"structure": SMILES, "temp": np.arange(64) % 5})
    assert any("--molecules 'structure'" in note for note in fewlabels.select(table, 5).notes)
    table.write_csv("pool.csv")
    command = "select pool.csv --target y --budget 5 --study s"
    assert "--molecules 'structure'" in refused(f"{command} --ignore temp")
    assert "--molecules 'structure'" in run(command).err


@pytest.mark.parametrize(
    "cells",
    [["C101", "C102", "S7"], ["CO", "NO", "IN", "US"], ["B-1", "B-2"], ["(a)", "(b)"], [None]],
)
def test_codes_do_not_look_like_smiles(cells):
    assert not looks_like_smiles(cells)


def test_what_cannot_be_molecules_is_refused(refused, monkeypatch):
    pl.DataFrame({"smiles": SMILES, "name": [f"x{n}" for n in range(64)]}).write_csv("pool.csv")
    command = "select pool.csv --target y --budget 5 --study s --molecules"
    assert "Did you mean 'smiles'" in refused(command, "smile")
    assert "not valid SMILES: 'x0'" in refused(command, "name")
    with pytest.raises(InputError, match="'x0' holds no text"):
        fewlabels.select(np.eye(3), 2, molecules="x0")
    monkeypatch.setattr(column_encoders, "MAX_CELLS", 63)
    assert "the limit is 63" in refused(command, "smiles")


def test_a_missing_library_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit.Chem.Descriptors", None)
    with pytest.raises(InputError, match=r"fewlabels\[molecules\]"):
        fewlabels.select(pl.DataFrame({"smiles": SMILES}), 5, molecules="smiles")


def test_a_replay_describes_each_molecule_once(encoded, run):
    pl.DataFrame({"smiles": SMILES, "y": log_p(SMILES)}).write_csv("t.csv")
    said = run(
        "replay t.csv --target y --budget 20 --model linear --seeds 5 --molecules smiles --json"
    )
    assert encoded == SMILES
    assert json.loads(said.out)["chosen"][-1]["rmse"] < log_p(SMILES).std() / 5


def test_a_large_file_is_described_from_the_pools_cache(encoded, run):
    rows = pl.DataFrame({"smiles": SMILES * 40, "remark": "x" * 500})
    rows.write_csv("pool.csv")
    run("select pool.csv --target y --molecules smiles --budget 5 --study s")
    assert Path("s/.cache/pool.zip").exists()
    run("more s --budget 5")
    assert encoded == SMILES
