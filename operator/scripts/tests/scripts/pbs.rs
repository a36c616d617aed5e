use crate::check;

#[test]
fn chunks_of_pbs_professional() {
    check("#PBS", "
        -l select=2:ncpus=8:mpiprocs=4:mem=16GB => dialect: PBS, tasks: 8, tasksPerNode: 4, resources: {cpu: 2}, resourcesPerNode: {memory: 16Gi}
        -l select=4:ncpus=2:mem=1gb:ngpus=1 => tasks: 4, tasksPerNode: null, resources: {cpu: 2, memory: 1Gi, nvidia.com/gpu: 1}
        -l select=4:mem=1gb -l place=scatter:excl => tasks: 4, tasksPerNode: 1, placement: {exclusive: true}
        -l place=pack; -lselect=2:mpiprocs=2:ncpus=2:mem=1gb => tasks: 4, tasksPerNode: 4, resourcesPerNode: {memory: 2Gi}
        -l select=ncpus=8:mpiprocs=3:ompthreads=2 => resources: {cpu: 2666m}, env: {OMP_NUM_THREADS: 2}
        -l select=1:ncpus=2+2:ncpus=2 => tasks: 3
        -l select=1:ncpus=2+2:ncpus=4 => error: alike
        -l select=host=n1+host=n2 => tasks: 2, tasksPerNode: 1, placement: {include: 'n1,n2'}
        -l select=1:model=rome:ib=true,place=group=switch => placement: {features: [infiniband, rome], topology: {within: rack}}
        -l select=1:bigmem=true => error: what bigmem means
        -l ncpus=4,mem=8gb, jobfs=1GB => tasks: 1, resources: {cpu: 4}
        -l select=1:mem=1gb; -l mem=2gb => error: keep one
        -l select=1; -l nodes=1 => error: line 3
        -l select=1:mem=4000 => error: under a megabyte");
}

#[test]
fn nodes_of_torque() {
    check("#PBS", "
        -l nodes=2:ppn=4:gpus=1:fast,pmem=128mw => tasks: 8, tasksPerNode: 4, resources: {memory: 1Gi}, resourcesPerNode: {nvidia.com/gpu: 1}, placement: {features: [fast]}
        -l nodes=2:ppn=4,mem=16gb => resources: {memory: 2Gi}
        -l nodes=1:ppn=4 -l mem=16gb,vmem=32gb => resourcesPerNode: {memory: 16Gi}, env: {OMP_NUM_THREADS: 4}
        -l nodes=n1:ppn=2+n2:ppn=2 => tasks: 4, placement: {include: 'n1,n2'}
        -l nodes=n1+2 => error: every part
        -l procs=12,ansys=1,software=abaqus+5 -n => tasks: 12, licenses: {ansys: 12, abaqus: 5}, placement: {exclusive: true}
        -t 1,5-7%2 => array: {indices: '1,5-7', parallelism: 2}");
}

#[test]
fn the_rest() {
    check(
        "#PBS",
        r#"
        -l walltime=90 => walltime: 1m30s
        -l walltime=10:30.5 => walltime: 10m30s
        -l walltime=48:00:00 # two days => walltime: 2d
        -l walltime=1:00:00:00 => walltime: 1d
        -q workq@server -P a1 -p -5 -h => queue: workq, account: a1, priority: -5, suspend: true
        -J 2-8:2 %2 => array: {indices: '2-8:2', parallelism: 2}
        -W depend=afterok:12.srv:13[].srv,afterany:mesh => after: [{job: 12}, {job: 13}, {job: mesh, outcome: Finished}]
        -W depend=before:1 => error: no dependency like before
        -N run => output: /work/run.o77, errorOutput: /work/run.e77, env: {PBS_JOBNAME: run}
        -N run -j oe -o logs -e x => output: /work/logs/run.o77, errorOutput: null
        -j eo -e host:/e/$PBS_JOBID => output: /e/77.berth, errorOutput: null
        -J 1-2 -o o.^array_index^ => output: /work/o.%a
        -v "A='x,y',EDITOR" => env: {A: 'x,y', EDITOR: vi}
        -m abe => warning: line 2: -m abe
        -l wd => warning: wd has no meaning
        -a 1200 => error: cannot honour
        -I => error: --pty"#,
    );
}
