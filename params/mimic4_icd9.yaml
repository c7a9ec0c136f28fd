# The same on the ICD-9 admissions. Its test patients are others, so it pretrains for itself.
extends: mimic4
data: {lists: edin_icd9}
