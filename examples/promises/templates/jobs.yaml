apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: promised}
spec:
  reserveAfter: 0s
  maxPriority: 10
{{- range $n := untilStep 1 21 1 }}
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata: {name: pinned-{{ $n }}}
spec:
  queue: promised
  priority: 10
  launch: MPI
  tasks: {{ index (list 1 8 24 40) (mod $n 4) }}
  placement:
    include: {{ printf $.Values.host $n }}
    exclusive: {{ eq (mod $n 3) 0 }}
  walltime: 30m
  image: {{ $.Values.image }}
  command: [sleep, "60"]
{{- end }}
{{- range $n := untilStep 1 401 1 }}
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata: {name: parallel-{{ $n }}}
spec:
  queue: promised
  launch: MPI
  tasks: 24
  walltime: {{ add 10 (mod $n 5 | mul 10) }}m
  image: {{ $.Values.image }}
  command: [sleep, "60"]
{{- end }}
