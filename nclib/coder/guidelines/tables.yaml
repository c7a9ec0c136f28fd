# Model-labelled, after the ICD-10-CM Official Guidelines. A code stands for all below it, and A-B for a range.

# The parts of the body whose side the rest of a note may supply.
sites: >-
  ankle arm breast calf clavicle ear elbow eye eyelid femur finger foot forearm hand heel hip humerus knee leg limb
  ovary shoulder testis thigh thumb tibia toe wrist

# Those of them that are far enough apart for a disease of one not to explain a symptom of another.
regions: ankle elbow foot hand hip knee leg shoulder wrist

# What an allergy does, which is no present finding.
reactions: R00-R69 L27 L29 L50 T78 J98.01 K30 M79.1 I95

# What a vaccine may be against.
infections: A00-B99 G00-G05 J09-J18 J21 U07.1

# The pains of a site, whose codes do not say whether they are chronic.
pains: M25.5 M54.2 M54.4-M54.9 M79.6 R10.1-R10.3 R10.9

# The code of a condition once it is past. The first row that has it counts, and one in no row stays as it is.
past:
  - [stays, B18 B20 B00 A60 B35 B90-B94 C77-C79 C88 C90 C91.1 C92.1 T78 T79 T80-T88 I63.81]
  - [I25.2, I21 I22]
  - [Z86.73, I60-I63 G45]
  - [Z86.711, I26]
  - [Z86.718, I80 I82.4 I82.6 I82.9]
  - [Z86.74, I46]
  - [Z86.79, I00-I02 I30 I33 I40]
  - [Z85.818, C00 C03-C14]
  - [Z85.810, C01 C02]
  - [Z85.01, C15]
  - [Z85.028, C16]
  - [Z85.068, C17]
  - [Z85.038, C18]
  - [Z85.048, C19-C21]
  - [Z85.05, C22]
  - [Z85.07, C25]
  - [Z85.09, C23 C24 C26]
  - [Z85.21, C32]
  - [Z85.118, C34]
  - [Z85.830, C40 C41]
  - [Z85.820, C43]
  - [Z85.828, C44]
  - [Z85.831, C49]
  - [Z85.3, C50]
  - [Z85.41, C53]
  - [Z85.42, C54 C55]
  - [Z85.43, C56]
  - [Z85.44, C51 C52 C57]
  - [Z85.46, C61]
  - [Z85.47, C62]
  - [Z85.528, C64]
  - [Z85.51, C67]
  - [Z85.841, C71]
  - [Z85.850, C73]
  - [Z85.9, C80]
  - [Z85.71, C81]
  - [Z85.72, C82-C86]
  - [Z85.6, C91-C95]
  - [Z85.89, C00-C96]
  - [Z86.000, D05]
  - [Z86.0100, D12 K63.5]
  - [Z86.11, A15-A19]
  - [Z86.12, A80]
  - [Z86.13, B50-B54]
  - [Z86.61, G00-G05 A87]
  - [Z86.16, U07.1]
  - [Z86.19, A00-B99]
  - [Z86.32, O24.4]
  - [Z87.59, O00-O03 O14 O15]
  - [Z87.01, J12-J18 J69]
  - [Z87.09, J00-J11 J20-J22 J93]
  - [Z87.11, K25-K28]
  - [Z87.19, K35-K37 K56 K65 K81.0 K81.9 K85 K92.0-K92.2]
  - [Z87.2, L02 L03]
  - [Z87.440, N10 N12 N30.0 N30.9 N39.0]
  - [Z87.442, N20]
  - [Z87.448, N17]
  - [Z87.820, S06]
  - [Z87.891, F17 Z72.0]
  - [Z91.81, W00-W19]
  - [fracture, S00-T34]  # Z87.81 for a fracture, and Z87.828 for another injury
  - [none, V00-Y99]

# [base, partners, the code that the guidelines presume, whether the partners are coded too], in order.
combinations:
  - [I10-I12, [I50, N18.5 N18.6], I13.2, true]
  - [I10-I12, [I50, N18], I13.0, true]
  - [I10-I12, [I51.4-I51.7 I51.9, N18.5 N18.6], I13.11, true]
  - [I10-I12, [I51.4-I51.7 I51.9, N18], I13.10, true]
  - [I10 I11.9, [I50], I11.0, true]
  - [I10 I12.9, [N18.5 N18.6], I12.0, true]
  - [I10, [N18], I12.9, true]
  - [I10, [I51.4-I51.7 I51.9], I11.9, false]
  - [E10 E11 E13, [N18], ".22", true]
  - [E10 E11 E13, [L97.4 L97.5], ".621", true]
  - [E10 E11 E13, [K31.84], ".43", true]
  - [E10 E11 E13, [G62.9], ".40", false]
  - [E10 E11 E13, [H35.00], ".319", false]
  - [E10 E11 E13, [H26.9], ".36", false]
  - [E10 E11 E13, [I73.9], ".51", false]
  - [E10 E11 E13, [R73.9], ".65", false]
  - [E10 E11 E13, [E16.2], ".649", false]
  - [I25.10, [I20.0], I25.110, false]
  - [I25.10, [I20.8], I25.118, false]
  - [I25.10, [I20.9], I25.119, false]
  - [J44.1 J44.9, [J12-J18 J20], ".0", true]
  - [R11.0, [R11.10], R11.2, false]

# Symptoms, and the diagnoses that routinely bring them.
explained:
  R00.0 R00.2: I47-I49 E05 A40 A41 F41.0
  R00.1: I44 I49.5
  R03.0: I10-I16 O10-O16
  R05 R09.3 R09.89: J00-J22 J30-J32 J40-J47 J69 J84 A15 A37 U07.1 C34 I50
  R06.0 R06.2 R06.82 R06.89: I11.0 I13 I21 I26 I27 I50 J09-J22 J40-J47 J69 J80-J96 U07.1 C34
  R07.0 R13.10: J02-J06 J36 B27
  R07.1 R07.8 R07.9: I20-I26 I30 I71.0 J12-J18 J93 K21 M94.0 S20-S29 R09.1
  R09.81 R09.82: J00-J11 J30-J32
  R10 R14 R19.3 R19.8: A00-A09 K21-K46 K50-K59 K63.1 K65 K80-K86 N10 N13 N20 N23 N30 N39.0 N70 N73 N80 N83 N94 O00
  R11: A00-A09 E10.1 E11.1 G43 H81 K25-K37 K52 K56 K80-K85 N10 N20 O21 S06
  R12: K20 K21 K25-K30 K44
  R17: B15-B19 K70-K76 K80.3-K80.5 K83.1 C25
  R19.7: A00-A09 K52 K58.0 K90
  R20: G35 G54-G63 M47.2 M50.1 M51.1 M54.1 M54.3 M54.4 E10.4 E11.4
  R21 R23.8 L29 L53.9: B00-B09 B35-B37 B86 L01-L08 L20-L28 L30 L40-L52 L71
  R22 M25.4 M79.89: S00-S99 L02 L03 M00-M19 M70 M71 I82.4
  R25.1 R26: G20 G25.0
  R30 R35 R39.1 R82.81: N10 N30 N34 N39.0 N40 N41
  R31: N10 N20 N30 N39.0 C64-C67
  R35 R63.1 R73: E08-E13
  R41.0 R41.3 R41.82: F01-F05 G30 G31 G92 G93.4 K76.82 S06
  R42: H81 H83.0 I95.1
  R45: F30-F43
  R50 R68.83 R61: A00-B99 J00-J22 J36 J69 K35 K57 K81 K83.0 L02 L03 N10 N12 N39.0 H66 U07.1 G00-G03 I33
  R51: G43 G44 G00-G03 I60-I62 J01 J09-J11 S06 U07.1
  R52: A00-T88
  R53: D50-D64 E03 I50 B27 J09-J11 U07.1 F32 F33 G47.3 G93.3
  R56.9: G40
  R60 M79.89: I11.0 I13 I50 I82.4 I87.2 I89.0 N04 L03 S00-S99
  R06.83 R40.0: G47.3 G47.4
  M25.5 M25.6 M79.6: M00-M24 M60-M77 M80 M84 M86 S40-S99 G56 G57 I82.4 L03
  M54.2: M47 M48.0 M50 M54.12 S12 S13 S16
  M54.5 M54.6 M54.89 M54.9: M45-M48 M51 M54.1 M54.3 M54.4 M80 S22 S23 S29 S32 S33 S39.0 N10 N20
  M79.1: J09-J11 U07.1 M79.7 M62.82
  H57.1: H00-H20 H40.2 S05
  H92.0: H60-H72
  T14.90: S00-S99
