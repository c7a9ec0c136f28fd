import logging

import pytest

from nclib.system import logs

log = logging.getLogger("nclib.some.module")


@pytest.fixture
def clock(monkeypatch):
    now = [100]
    monkeypatch.setattr(logs, "monotonic", lambda: now[0])
    monkeypatch.setattr(logs, "SECONDS_BETWEEN_COUNTS", 10)
    return now


def test_a_count_is_shown_only_after_a_silence(clock):
    lines = []
    with logs.sent_to(lines.append):
        for now in (100, 109, 111, 112, 120, 122, 500, 501):
            clock[0] = now
            log.log(logs.COUNT, f"at {now}")
    assert lines == ["at 111", "at 122", "at 500"]


def test_any_other_line_is_shown_at_once_and_ends_the_silence(clock):
    lines = []
    with logs.sent_to(lines.append):
        for now, level in [(101, logging.INFO), (109, logging.INFO), (111, logs.COUNT), (119, logs.COUNT)]:
            clock[0] = now
            log.log(level, f"at {now}")
    assert lines == ["at 101", "at 109", "at 119"]


def test_warnings_are_marked_and_can_go_apart():
    together, lines, warnings = [], [], []
    for receivers in ([together.append], [lines.append, warnings.append]):
        with logs.sent_to(*receivers):
            log.info("100% read")
            log.warning("3 rows have no id")
    assert (lines, warnings) == (["100% read"], ["warning: 3 rows have no id"])
    assert together == lines + warnings


def test_a_block_can_show_its_warnings_alone():
    lines = []
    with logs.sent_to(lines.append):
        with logs.only_warnings():
            log.info("inside")
            log.warning("inside")
        log.info("after")
    assert lines == ["warning: inside", "after"]


def test_lines_go_only_to_the_innermost_receiver_and_an_error_restores_the_one_before(caplog):
    outer, inner = [], []
    with logs.sent_to(outer.append):
        with pytest.raises(KeyError), logs.sent_to(inner.append):
            log.warning("inner")
            raise KeyError
        log.info("outer")
    log.info("to nobody")
    log.warning("to the program's own handlers")
    assert (inner, outer) == (["warning: inner"], ["outer"])
    assert caplog.messages == ["to the program's own handlers"]


def test_a_generator_s_lines_go_to_its_receiver_and_its_consumer_s_do_not():
    def items():
        for item in (1, None, 2):
            log.info(f"making {item}")
            yield item
        log.warning("at the end")

    its_own, consumers = [], []
    with logs.sent_to(consumers.append):
        for item in logs.each_sent_to(its_own.append, items()):
            log.info(f"using {item}")
    assert its_own == ["making 1", "making None", "making 2", "warning: at the end"]
    assert consumers == ["using 1", "using None", "using 2"]


def test_a_generator_s_count_waits_for_a_silence_across_its_items(clock):
    def items():
        for now in (104, 108, 112, 116):
            clock[0] = now
            log.log(logs.COUNT, f"at {now}")
            yield now

    lines = []
    list(logs.each_sent_to(lines.append, items()))
    assert lines == ["at 112"]
