<?xml version="1.0" encoding="utf-8"?>
<testsuites name="gpu-validate" tests="1" failures="0" errors="0" time="0.000">
  <testsuite errors="0" failures="0" name="cpu.devices" skipped="0" tests="1" time="0.000">
    <properties>
      <property name="verdict" value="passed" />
      <property name="accelerator" value="cpu" />
      <property name="exercised" value="cpu; no GPU was exercised" />
    </properties>
    <system-out>exercised cpu; no GPU was exercised</system-out>
    <testcase name="devices.computes[torch,cpu]" classname="cpu.devices" time="0.000" />
  </testsuite>
</testsuites>
