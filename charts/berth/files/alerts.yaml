groups:
  - name: berth
    rules:
      - alert: BerthHasNoLeader
        expr: absent(berth_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Berth leads, so no job starts. Run berth doctor.

      - alert: BerthRequestsFail
        expr: >-
          sum(rate(berth_api_requests_total{result="failed"}[10m]))
          / sum(rate(berth_api_requests_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server fails {{ $value | humanizePercentage }} of Berth's requests.

      - alert: BerthPlansSlowly
        expr: >-
          sum(rate(berth_plan_duration_seconds_sum[15m]))
          / sum(rate(berth_plan_duration_seconds_count[15m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A planning pass takes {{ $value | humanizeDuration }}. Give the operator more CPU.

      - alert: BerthQueueIsFaulty
        expr: max by (queue) (berth_queue_problems) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} is set up wrongly. Run berth doctor.

      - alert: BerthJobsWaitLong
        expr: time() - min by (queue) (berth_queue_waiting_since_seconds) > 7 * 86400
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A job has waited over a week in queue {{ $labels.queue }}.

      - alert: BerthNodesAreUnavailable
        expr: >-
          sum by (class) (berth_class_nodes{state="unavailable"})
          / sum by (class) (berth_class_nodes) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No work can start on {{ $value | humanizePercentage }} of the nodes of class {{ $labels.class }}.

      - alert: BerthSuspectsNodes
        expr: max by (class) (berth_class_suspect_nodes) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Jobs avoid some nodes of class {{ $labels.class }} as slow. Run berth nodes -o wide.

      - alert: BerthJobsAreDisrupted
        expr: >-
          sum(increase(berth_attempts_ended_total{outcome=~"NodeLost|PodLost|PodRejected"}[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: Over ten attempts in an hour were lost with their nodes or pods.

      - alert: BerthPromisesSlip
        expr: sum(increase(berth_promises_postponed_total[1h])) > 10
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Promised starts keep moving. Each job's status.reservationMoved says why.
