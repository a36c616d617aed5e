# Two pods train together. With resources: {nvidia.com/gpu: 4}, each would start four processes.
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata: {name: train}
spec:
  launch: PyTorch
  tasks: 2
  tasksPerNode: 1
  resources: {cpu: 1, memory: 2Gi}
  walltime: 10m
  image: lab.local/pytorch:2
  script: |
    cat > /tmp/train.py <<'END'
    import os, torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
    model(torch.tensor([[dist.get_rank() + 1.0]])).sum().backward()
    print(f"rank {dist.get_rank()} on {os.environ['BERTH_NODE']}: gradient {model.module.weight.grad.item()}")
    dist.destroy_process_group()
    END
    torchrun /tmp/train.py
