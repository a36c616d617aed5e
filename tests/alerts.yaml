# For `promtool test rules`: each alert is quiet at first, and then fires.
rule_files: [../charts/berth/files/alerts.yaml]
tests:
  - name: BerthHasNoLeader
    interval: 1m
    input_series:
      - {series: 'berth_leader{pod="a"}', values: 1x10 0.0x20}
      - {series: 'berth_leader{pod="b"}', values: 0.0x30}
    alert_rule_test:
      - {alertname: BerthHasNoLeader, eval_time: 10m}
      - alertname: BerthHasNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica of Berth leads, so no job starts. Run berth doctor."}

  - name: BerthRequestsFail
    interval: 1m
    input_series:
      - {series: 'berth_api_requests_total{result="ok"}', values: 0+60x90}
      - {series: 'berth_api_requests_total{result="failed"}', values: 0.0x30 0+60x60}
    alert_rule_test:
      - {alertname: BerthRequestsFail, eval_time: 30m}
      - alertname: BerthRequestsFail
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The API server fails 50% of Berth's requests."}

  - name: BerthPlansSlowly
    interval: 1m
    input_series:
      - {series: 'berth_plan_duration_seconds_count', values: 0+6x90}
      - {series: 'berth_plan_duration_seconds_sum', values: 0.0x30 0+48x60}
    alert_rule_test:
      - {alertname: BerthPlansSlowly, eval_time: 30m}
      - alertname: BerthPlansSlowly
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A planning pass takes 8s. Give the operator more CPU."}

  - name: BerthQueueIsFaulty
    interval: 1m
    input_series:
      - {series: 'berth_queue_problems{queue="gpu"}', values: 0.0x30 1x30}
    alert_rule_test:
      - {alertname: BerthQueueIsFaulty, eval_time: 30m}
      - alertname: BerthQueueIsFaulty
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, queue: gpu}
            exp_annotations: {summary: "Queue gpu is set up wrongly. Run berth doctor."}

  - name: BerthJobsWaitLong
    interval: 1m
    input_series:
      - {series: 'berth_queue_waiting_since_seconds{queue="gpu"}', values: 0.0x11000}
    alert_rule_test:
      - {alertname: BerthJobsWaitLong, eval_time: 6d}
      - alertname: BerthJobsWaitLong
        eval_time: 7d1h
        exp_alerts:
          - exp_labels: {severity: info, queue: gpu}
            exp_annotations: {summary: "A job has waited over a week in queue gpu."}

  - name: BerthNodesAreUnavailable
    interval: 1m
    input_series:
      - {series: 'berth_class_nodes{class="fat",state="ready"}', values: 19x40 15x60}
      - {series: 'berth_class_nodes{class="fat",state="unavailable"}', values: 1x40 5x60}
    alert_rule_test:
      - {alertname: BerthNodesAreUnavailable, eval_time: 40m}
      - alertname: BerthNodesAreUnavailable
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, class: fat}
            exp_annotations: {summary: "No work can start on 25% of the nodes of class fat."}

  - name: BerthSuspectsNodes
    interval: 1m
    input_series:
      - {series: 'berth_class_suspect_nodes{class="fat"}', values: 0.0x70 1x70}
    alert_rule_test:
      - {alertname: BerthSuspectsNodes, eval_time: 70m}
      - alertname: BerthSuspectsNodes
        eval_time: 135m
        exp_alerts:
          - exp_labels: {severity: info, class: fat}
            exp_annotations: {summary: "Jobs avoid some nodes of class fat as slow. Run berth nodes -o wide."}

  - name: BerthJobsAreDisrupted
    interval: 1m
    input_series:
      - {series: 'berth_attempts_ended_total{outcome="Error"}', values: 0+5x90}
      - {series: 'berth_attempts_ended_total{outcome="NodeLost"}', values: 0.0x30 0+1x60}
    alert_rule_test:
      - {alertname: BerthJobsAreDisrupted, eval_time: 30m}
      - alertname: BerthJobsAreDisrupted
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over ten attempts in an hour were lost with their nodes or pods."}

  - name: BerthPromisesSlip
    interval: 1m
    input_series:
      - {series: 'berth_promises_postponed_total', values: 0.0x70 0+1x100}
    alert_rule_test:
      - {alertname: BerthPromisesSlip, eval_time: 70m}
      - alertname: BerthPromisesSlip
        eval_time: 150m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "Promised starts keep moving. Each job's status.reservationMoved says why."}
