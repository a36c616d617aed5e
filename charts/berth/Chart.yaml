apiVersion: v2
name: berth
description: A Kubernetes operator and scheduler for batch HPC
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
keywords: [hpc, mpi, batch, scheduler]
