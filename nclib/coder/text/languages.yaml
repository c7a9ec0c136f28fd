# The words that ship for each language. The section `wording` of a profile has the same keys, and replaces them.
# Case and accents are ignored in cues. English has rules in place of cues: see cues.py.
en:
  fillers: >-
    a, about, after, also, an, and, any, are, as, at, be, been, before, being, both, but, by, did, due, during, for,
    from, had, has, have, he, her, his, however, in, into, is, it, its, no, nor, not, of, on, or, s, she, since, so,
    than, that, the, their, there, these, they, this, those, to, was, we, were, when, where, which, who, with, without
es:
  fillers: >-
    a, al, ante, antes, aunque, como, con, cual, cuando, de, del, desde, después, donde, durante, e, el, ella, en,
    entre, era, es, esta, estaba, estas, este, estos, está, fue, fueron, ha, había, han, hasta, hay, la, las, le, lo,
    los, muy, más, ni, no, o, para, pero, por, que, se, sido, sin, sobre, son, su, sus, también, tras, u, un, una,
    unas, unos, y, ya
  negation: >-
    no, ni, nunca, ningún, ninguna, tampoco, niega, negaba, negó, ausencia de, libre de, negativo para, negativa para,
    negativos para, negativas para, descarta, descartó, descartaron, descartando, descartándose
  negation_after: >-
    negativo, negativa, negativos, negativas, ausente, ausentes, descartado, descartada, descartados, descartadas
  without: sin
  family: >-
    antecedentes familiares, antecedente familiar, historia familiar, madre con, padre con, padres con, hermano con,
    hermana con, hermanos con, abuelo, abuela, abuelos, tío, tía, madre tenía, padre tenía, madre padece,
    padre padece, madre padecía, padre padecía, madre falleció, padre falleció, madre fallecida, padre fallecido,
    madre diagnosticada, padre diagnosticado, hermano diagnosticado, hermana diagnosticada
  hypothetical: >-
    riesgo de, para descartar, a descartar, para prevenir, para evitar, profilaxis de, prevención de, en caso de,
    si presenta, si aparece, si aparecen, diagnóstico diferencial
  not_cues: >-
    no obstante, no solo, no se descarta, no se descartó, no se puede descartar, sin descartar, sin poder descartar,
    sin embargo, sin cambios, sin mejoría, no mejora, no mejoría, no hodgkin, no especificado, no especificada,
    no insulinodependiente, no microcítico, no alcohólica, gram negativo, gram negativos
  scope_ends: >-
    pero, aunque, salvo, excepto, sino, sin embargo, que, porque, con, por, tras, debido a, presenta con, acude,
    ingresa, y se, y presenta, y refiere, se realiza, se realizó, el paciente, la paciente
