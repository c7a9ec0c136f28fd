# The paper's schedules on MIMIC-IV v2.2 with its notes: the ICD-10 admissions, split as Edin et al. did.
#   notecontrast run mimic4 --set data.path=FOLDER --set data.notes_path=NOTES_FOLDER
extends: paper
data: {format: mimic4, lists: edin_icd10}
task: {parsing: correct, min_count: 10}  # their labels are the codes that occur ten times
rerank: {name_words: 30, evaluations: 4}  # ICD-10's names differ at their ends, and dev is large
