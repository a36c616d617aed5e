# Every Tuesday morning, no job runs on any node. So every job now needs a walltime, of under a week.
apiVersion: berth.dev/v1alpha1
kind: Reservation
metadata: {name: patch-day}
spec:
  nodes: ALL
  start: "2027-03-02T06:00:00+01:00"
  duration: 2h
  repeat: {every: 7d, timeZone: Europe/Berlin}
  maintenance: true
---
# For one day, two nodes run only the jobs of namespace "course" that set
# placement.reservation: workshop.
apiVersion: berth.dev/v1alpha1
kind: Reservation
metadata: {name: workshop}
spec:
  count: 2
  start: "2027-03-04T09:00:00+01:00"
  end: "2027-03-04T17:00:00+01:00"
  namespaces: [course]
