use crate::check;

#[test]
fn slots_and_resources() {
    check("#$", "
        -pe smp 4 -l h_vmem=2G => dialect: GridEngine, tasks: 4, tasksPerNode: 4, resources: {memory: 2Gi}, env: {OMP_NUM_THREADS: 4, PE: smp}
        -pe mpi 64 => tasks: 64, tasksPerNode: null
        -pe node 2 => tasksPerNode: 2
        -pe mpi28 56 => tasksPerNode: 28
        -pe mpi28 30 => error: multiples of 28
        -pe mpi 8-32 => warning: gets 8 slots
        -pe odd 4 => error: siteNames.parallelEnvironments
        -pe smp => error: needs a value
        -l mem_free=2g => resources: {memory: 1953125Ki}
        -l h_vmem=1.5G, mem_free=1G => resources: {memory: 1536Mi}
        -l ram=1G,ib,gpu=2,excl => resources: {memory: 1Gi}, resourcesPerNode: {nvidia.com/gpu: 2}, placement: {features: [infiniband], exclusive: true}
        -l ib=false => error: cannot keep a job off
        -soft -l odd=1 -hard -l h_rt=60 => warning: soft request
        -l hostname=n1|n2 => placement: {include: 'n1,n2'}
        -l h='!(n1|n2)' => placement: {exclude: 'n1,n2'}
        -l h=!n1&!n2 => placement: {exclude: 'n1,n2'}
        -l h=n* => error: whole hosts
        -l h=n[12] => error: whole hosts
        -q all.q@n1,all.q@n2 => queue: all.q, placement: {include: 'n1,n2'}
        -q a.q,b.q => error: one queue");
}

#[test]
fn the_rest() {
    check("#$", "
        -l h_rt=3600 => walltime: 1h
        -l h_rt=1::1 => walltime: 1h1s
        -l h_rt=10:00 => error: not a time
        -l h_rt=1:00:00,s_rt=0:55:00 => walltime: 1h, signal: {name: USR1, before: 5m}
        -notify => signal: {name: USR2}
        -tc 5; -t 2-10:2 => array: {indices: '2-10:2', parallelism: 5}, env: {SGE_TASK_FIRST: 2, SGE_TASK_LAST: 10, SGE_TASK_STEPSIZE: 2}
        -hold_jid Step_1,12 => after: [{job: step-1, outcome: Finished}, {job: 12}]
        -N run -cwd => output: /work/run.o77, errorOutput: /work/run.e77, env: {SGE_TASK_FIRST: undefined}
        -j y -o $HOME/$JOB_NAME.$JOB_ID.$TASK_ID -N run => output: /home/ann/run.77.%a, errorOutput: null
        -o $SCRATCH/x => error: expands
        -wd ~/run -P lab => workingDir: /home/ann/run, account: lab
        -l h_rt=1 -clear -N a => walltime: null
        -M ann@example.com # mail => warning: line 2
        -N a; pe smp 4 => error: line 3");
}
