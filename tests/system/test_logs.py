from nclib.system import reporting


def test_a_throttled_report_waits_its_interval_from_the_start_and_from_each_line_it_passes(monkeypatch):
    clock, lines = [100], []
    monkeypatch.setattr(reporting, "monotonic", lambda: clock[0])
    report, nowhere = reporting.throttled(lines.append, 10), reporting.throttled(None, 10)
    for now in (100, 109, 111, 112, 120, 122, 500, 501):
        clock[0] = now
        report(f"at {now}")
        nowhere(f"at {now}")
    assert lines == ["at 111", "at 122", "at 500"]
