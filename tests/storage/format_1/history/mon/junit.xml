<?xml version='1.0' encoding='utf-8'?>
<testsuites name="segmentgate" tests="4" failures="0" errors="0">
  <testsuite name="verdict" time="0" timestamp="2026-12-25T14:40:15" tests="1" failures="0" errors="0" skipped="0">
    <testcase classname="segmentgate.verdict" name="verdict" time="0">
      <system-out>3 of 3 findings passed.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="recall &gt;= 0.5" time="0" timestamp="2026-12-25T14:40:15" tests="3" failures="0" errors="0" skipped="0">
    <testcase classname="segmentgate.recall &gt;= 0.5" name="region=EU" time="0" />
    <testcase classname="segmentgate.recall &gt;= 0.5" name="overall" time="0" />
    <testcase classname="segmentgate.recall &gt;= 0.5" name="region=(null)" time="0" />
  </testsuite>
</testsuites>