"""Whether starting from icd10cm helps a site with 100 coded notes.

python benchmarks/small_site.py codiesp.zip OUT

The site's notes are CodiEsp's dev reports, which icd10cm did not train on: 100 train, 50 are dev and the
other 100 are test. The run in OUT/run has MiniLM as its base, and icd10cm as a variant.
"""

import sys
from pathlib import Path

import yaml

from nclib import params
from nclib.data import cohort
from nclib.params import profiles
from nclib.run import runner

SPLITS = ["train"] * 100 + ["dev"] * 50 + ["test"] * 100
PROFILE = """
extends: codiesp
data: {format: tables, path: export, open: true}
silver: {enabled: false}
tasks: [full]
matching: {start: backbone, evidence: none, catalogue: near_training, notes: null, steps: 25, warmup_steps: 3,
  rounds: 1}
rerank: {models: []}
"""


def main(corpus: Path, out: Path) -> None:
    cohort.prepare(params.Data(format="codiesp", path=corpus), out / "corpus")
    notes, codes, splits = (cohort.read(out / "corpus", name) for name in ("notes", "codes", "splits"))
    site = splits.query("split == 'dev'").sample(frac=1, random_state=7).assign(split=SPLITS)
    tables = {
        "splits": site,
        "notes": notes[["patient_id", "encounter_id", "text"]],
        "codes": codes.query("system == 'icd10cm'")[["patient_id", "encounter_id", "code", "system"]],
    }
    (out / "export").mkdir(exist_ok=True)
    for name, table in tables.items():
        table[table["patient_id"].isin(site["patient_id"])].to_parquet(out / "export" / f"{name}.parquet")
    (out / "base.yaml").write_text(PROFILE + "variants: {}\n", encoding="utf-8")
    variant = {"extends": "base.yaml", "variants": {"icd10cm": {"backbone": {"name": "icd10cm"}}}}
    (out / "site.yaml").write_text(yaml.safe_dump(variant), encoding="utf-8")
    runner.run(profiles.load(out / "site.yaml", [f"data.path={out / 'export'}"], out / "run"), until="08")
    print((out / "run/results/tables/variants.md").read_text(encoding="utf-8"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
