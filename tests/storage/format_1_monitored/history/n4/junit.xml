<?xml version='1.0' encoding='utf-8'?>
<testsuites name="segmentgate" tests="4" failures="0" errors="0">
  <testsuite name="verdict" time="0" timestamp="2027-01-02T06:32:37" tests="1" failures="0" errors="0" skipped="0">
    <testcase classname="segmentgate.verdict" name="verdict" time="0">
      <system-out>Since the run of 2026-03-03: nothing new. 0 of 3 findings passed; 3 could not be judged, which the config allows. No check covers the segments of "city".</system-out>
    </testcase>
  </testsuite>
  <testsuite name="recall &gt;= 0.8" time="0" timestamp="2027-01-02T06:32:37" tests="3" failures="0" errors="0" skipped="3">
    <testcase classname="segmentgate.recall &gt;= 0․8" name="tier=1.0" time="0">
      <skipped message="not judged: tier=1.0: recall is 0.55 (6 of 11 positives found), 95% interval 0.28 to 0.79; the minimum is 0.80. About 51 more cases would settle it." />
    </testcase>
    <testcase classname="segmentgate.recall &gt;= 0․8" name="tier=1" time="0">
      <skipped message="not judged: tier=1: recall is 0.56 (5 of 9 positives found), 95% interval 0.27 to 0.81; the minimum is 0.80. About 58 more cases would settle it." />
    </testcase>
    <testcase classname="segmentgate.recall &gt;= 0․8" name="tier=2e+00" time="0">
      <skipped message="not judged: tier=2e+00: recall is 0.95 (19 of 20 positives found), 95% interval 0.76 to 0.99; the minimum is 0.80. About 8 more cases would settle it." />
    </testcase>
  </testsuite>
</testsuites>