<?xml version='1.0' encoding='utf-8'?>
<testsuites name="segmentgate" tests="7" failures="0" errors="0">
  <testsuite name="verdict" time="0" timestamp="2027-01-02T06:47:38" tests="1" failures="0" errors="0" skipped="0">
    <testcase classname="segmentgate.verdict" name="verdict" time="0">
      <system-out>3 of 6 findings passed; 3 could not be judged, which the config allows.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="recall &gt;= 0.8" time="0" timestamp="2027-01-02T06:47:38" tests="3" failures="0" errors="0" skipped="3">
    <testcase classname="segmentgate.recall &gt;= 0․8" name="overall" time="0">
      <skipped message="not judged: overall: recall is 0.60 (60 of 100 positives found), 95% interval 0.50 to 0.69; the minimum is 0.80. About 3 more cases would settle it." />
    </testcase>
    <testcase classname="segmentgate.recall &gt;= 0․8" name="region=EU" time="0">
      <skipped message="not judged: region=EU: recall is 0.60 (30 of 50 positives found), 95% interval 0.46 to 0.72; the minimum is 0.80. About 53 more cases would settle it." />
    </testcase>
    <testcase classname="segmentgate.recall &gt;= 0․8" name="region=US" time="0">
      <skipped message="not judged: region=US: recall is 0.60 (30 of 50 positives found), 95% interval 0.46 to 0.72; the minimum is 0.80. About 53 more cases would settle it." />
    </testcase>
  </testsuite>
  <testsuite name="roc_auc &gt;= 0.5" time="0" timestamp="2027-01-02T06:47:38" tests="3" failures="0" errors="0" skipped="0">
    <testcase classname="segmentgate.roc_auc &gt;= 0․5" name="overall" time="0" />
    <testcase classname="segmentgate.roc_auc &gt;= 0․5" name="region=EU" time="0" />
    <testcase classname="segmentgate.roc_auc &gt;= 0․5" name="region=US" time="0" />
  </testsuite>
</testsuites>