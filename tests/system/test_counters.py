import numpy as np

from inference.system.counters import STATUS_COLUMNS, WIDTH, Column, Counters, Totals
from inference.system.run_folder import RunFolder


def test_a_file_of_format_1_is_read_rightly_and_counted_on(tmp_path):
    # Format 1 had the statuses from 400 to 504 in columns 40 to 50, and then the loads.
    table = np.zeros((2, WIDTH), np.int64)
    table[0, 0], table[1, 0], table[1, 40:54] = 1, 77, range(1, 15)
    folder = RunFolder(tmp_path)
    folder.root.mkdir()
    table.tofile(folder.counters(0))
    Counters(folder, 0, lambda: ()).row_of(77).failed(429, 0)
    row = Totals(folder)[77]
    statuses = (400, 401, 403, 404, 405, 409, 413, 415, 500, 503, 504, 429)
    assert [row[STATUS_COLUMNS[each]] for each in statuses] == [*range(1, 12), 1]
    assert [row[Column.LOADS], row[Column.EVICTIONS], row[Column.LOAD_FAILURES]] == [12, 13, 14]
    assert max(STATUS_COLUMNS.values()) < WIDTH


def test_totals_sum_the_slots_and_other_hosts_and_take_the_largest_peak(tmp_path):
    folder = RunFolder(tmp_path)
    assert not Totals(folder)[5].any()
    for slot, ids in enumerate([(5, 3), (3, -1)]):
        counters = Counters(folder, slot, lambda: ())
        for each in ids:
            counters.row_of(each).add({Column.SUCCESSES: 1}, peak=10 + slot)
        counters.row_of(9).add({Column.LOADS: 1})
    other = np.zeros((1, WIDTH), np.int64)
    other[0, :3] = 5, 4, 100
    totals = Totals(folder, others=[other])
    assert totals.called()[:, :3].tolist() == [[-1, 11, 1], [3, 11, 2], [5, 10, 101]]
    assert totals[9][Column.LOADS] == 2
    assert Totals(folder, only=3).table[:, :3].tolist() == [[3, 11, 2]]
