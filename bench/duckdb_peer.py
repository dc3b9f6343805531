"""Runs the equivalent of `import` or of the daily `usage` in DuckDB, and prints the query's duration in seconds.

usage: duckdb_peer.py import SACCT_TEXT PARQUET | duckdb_peer.py usage PARQUET
"""

import sys
import time

import duckdb

IMPORT_SQL = """
create macro seconds(t) as
    case when contains(t, '-') then try_cast(split_part(t, '-', 1) as bigint) * 86400 else 0 end
    + try_cast(t[-8:-7] as int) * 3600 + try_cast(t[-5:-4] as int) * 60 + try_cast(t[-2:] as int);
copy (
    select any_value(JobID) filter (job) id, any_value(Cluster) "cluster", any_value(JobName) filter (job) "name",
        any_value("User") "user", any_value("Group") "group", any_value(Account) account,
        any_value("Partition") "partition", any_value(QOS) qos, any_value(State) filter (job) state,
        any_value(ExitCode) filter (job) exit_code, any_value(Submit::timestamp) filter (job) submit,
        any_value(Start::timestamp) filter (job) "start", any_value("End"::timestamp) filter (job) "end",
        any_value(seconds(Timelimit)) time_limit, any_value(AllocCPUS::int) filter (job) cpus,
        any_value(NodeList) filter (job) nodes, any_value(rtrim(ReqMem, 'G')::bigint << 30) memory,
        any_value(seconds(TotalCPU)) filter (job) cpu_seconds, max(rtrim(MaxRSS, 'K')::bigint * 1024) peak
    from (select *, not contains(JobID, '.') job
          from read_csv('{0}', delim='|', header=true, all_varchar=true, quote=''))
    group by split_part(JobIDRaw, '.', 1)
) to '{1}' (format parquet, compression zstd)
"""
USAGE_SQL = """
select account, d, sum(cpus * (least(e, (d + 1) * 86400) - greatest(s, d * 86400))) / 86400
from (select *, unnest(range(s // 86400, e // 86400 + 1)) d
      from (select account, cpus, epoch_ms("start") // 1000 s, epoch_ms("end") // 1000 e from '{0}'))
group by all order by all
"""

start_time = time.perf_counter()
duckdb.execute({"import": IMPORT_SQL, "usage": USAGE_SQL}[sys.argv[1]].format(*sys.argv[2:])).fetchall()
print(time.perf_counter() - start_time)
