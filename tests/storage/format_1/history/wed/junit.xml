<?xml version='1.0' encoding='utf-8'?>
<testsuites name="segmentgate" tests="4" failures="2" errors="0">
  <testsuite name="verdict" time="0" timestamp="2026-12-25T14:40:20" tests="1" failures="1" errors="0" skipped="0">
    <testcase classname="segmentgate.verdict" name="verdict" time="0">
      <failure type="failed" message="1 of 3 findings failed.">1 of 3 findings failed.</failure>
    </testcase>
  </testsuite>
  <testsuite name="recall &gt;= 0.5" time="0" timestamp="2026-12-25T14:40:20" tests="3" failures="1" errors="0" skipped="0">
    <testcase classname="segmentgate.recall &gt;= 0.5" name="region=EU" time="0">
      <failure type="failed" message="region=EU: recall is 0.40 (4 of 10 positives found); the minimum is 0.50.">region=EU: recall is 0.40 (4 of 10 positives found); the minimum is 0.50.</failure>
    </testcase>
    <testcase classname="segmentgate.recall &gt;= 0.5" name="overall" time="0" />
    <testcase classname="segmentgate.recall &gt;= 0.5" name="region=(null)" time="0" />
  </testsuite>
</testsuites>