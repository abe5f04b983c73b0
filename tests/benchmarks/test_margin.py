import numpy as np
import pytest

from benchmarks import margin
from benchmarks.margin_paper.__main__ import main as run_paper
from benchmarks.margin_paper.stalling import EPSILON, greedy_code, stall
from fewshot.margin import LargeMarginClassifier


def test_the_papers_experiments_write_a_table_and_a_plot_each(tmp_path):
    run_paper([str(tmp_path / "new"), "--quick"])
    tables = list((tmp_path / "new").glob("*.md"))
    assert len(tables) == 5
    for table in tables:
        assert "nan" not in table.read_text()
        assert len(table.read_text().splitlines()) > 3
        assert table.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_the_erm_update_stalls_for_the_length_of_the_code():
    code = greedy_code(4, 500)
    margins, admissible = stall(code)
    assert len(margins) == admissible == len(code) > 10
    assert margins == pytest.approx(EPSILON)


def test_the_benchmark_reports_met_and_missed_targets(tmp_path, capsys):
    labels = np.arange(120) % 6
    np.savez(tmp_path / "cub_conv4_features.npz", features=np.eye(6, dtype="f")[labels], labels=labels)
    with pytest.raises(SystemExit):
        margin.main([str(tmp_path)])
    assert "cifar_poincare_embedding.npz is missing" in capsys.readouterr().err
    x = np.array([[0.5, 0], [-0.5, 0]])
    for name in margin.LEAST_ACCURACY:
        np.savez(tmp_path / f"{name}_poincare_embedding.npz", x_train=x, y_train=[0, 1], x_test=x, y_test=[0, 1])
    margin.main([str(tmp_path), "4"])
    output = capsys.readouterr().out
    assert "-0.5 met" in output
    assert "+1.5 MISSED" in output  # prototypes are already perfect here
    assert "| olsson | LargeMarginClassifier | 100.00 |" in output


def test_accuracy_on_real_embeddings(shared):
    folder = shared / "data" / "embeddings"
    rows = [row for row in margin.head_rows(folder / "cub_conv4_features.npz", 400) if "LargeMarginHead" in row]
    assert "-0.5 met" in rows[0]
    assert "+1.5 met" in rows[1]
    data = np.load(folder / "olsson_poincare_embedding.npz")
    assert LargeMarginClassifier().fit(data["x_train"], data["y_train"]).score(data["x_test"], data["y_test"]) >= 0.875
