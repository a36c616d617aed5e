use crate::check;

#[test]
fn sizes() {
    check("#SBATCH", "
        -J a => tasks: 1, launch: null, dialect: Slurm, env: {SLURM_NTASKS: null, SLURM_CPUS_PER_TASK: null}
        -n 8 => tasks: 8, tasksPerNode: null, launch: MPI, env: {SLURM_NTASKS: 8}
        -N 3 => tasks: 3, tasksPerNode: 1, env: {SLURM_NTASKS: null}
        -N2 --ntasks-per-node=4 -c2 => tasks: 8, tasksPerNode: 4, resources: {cpu: 2}, env: {SLURM_CPUS_PER_TASK: 2}
        -N 3; -n 8 => tasks: 8, tasksPerNode: 3
        -N 1; -n 8 => tasksPerNode: 8
        -N 4; -n 2 => warning: only 2 of the 4 nodes
        -N 1-4; -n 64 => tasksPerNode: null, placement: {maxNodes: 4}
        -N 2-4; -n 64 => tasksPerNode: 16
        -N 4 -n 8 --tasks-per-node 4 => tasks: 8, tasksPerNode: 2
        -N 2-4 => warning: least of its range
        -N 4 -n 9 => error: cannot be spread over exactly 4 nodes
        -N 2 -n 9 --ntasks-per-node 4 => error: do not fit
        -N 1000000 --ntasks-per-node 1000000 => error: 1,000,000 tasks at most
        -n 0 => error: line 2: -n 0:
        -n $TASKS => error: no shell expands");
}

#[test]
fn memory_and_gpus() {
    check("#SBATCH", "
        --mem=4000 => resourcesPerNode: {memory: 4000Mi}, env: {SLURM_MEM_PER_NODE: 4000}
        --mem 16gb => resourcesPerNode: {memory: 16Gi}
        --mem-per-cpu=2g; -c 4 => resources: {cpu: 4, memory: 8Gi}, env: {SLURM_MEM_PER_CPU: 2048}
        --mem=0 => placement: {exclusive: true}, resourcesPerNode: null, launch: MPI
        --mem=1G; --mem=2G => resourcesPerNode: {memory: 2Gi}
        --mem=1G; --mem-per-cpu=1G => error: line 3
        --mem=4X => error: not a size
        --tmp=10G => resourcesPerNode: {ephemeral-storage: 10Gi}
        --gres=gpu => resourcesPerNode: {nvidia.com/gpu: 1}
        --gres=gpu:0 => resourcesPerNode: null
        --gres=gpu:a100:2,jobfs:1G => resourcesPerNode: {nvidia.com/gpu: 2, ephemeral-storage: 1Gi}, placement: {features: [a100]}
        --gres=fpga:1 => error: siteNames.resources
        -G 8 -N 2 => resourcesPerNode: {nvidia.com/gpu: 4}
        -G 8 -n 4 => resources: {nvidia.com/gpu: 2}
        -G 1 -n 4 => resourcesPerNode: {nvidia.com/gpu: 1}, tasksPerNode: 4
        -G 3 -N 2 => error: divided evenly
        --gpus-per-task=1 -n 2 --mem-per-gpu=8G --cpus-per-gpu=6 => resources: {cpu: 6, memory: 8Gi, nvidia.com/gpu: 1}
        --gpus-per-node=4 -N2 --ntasks-per-gpu=1 --cpus-per-gpu=3 => tasks: 8, tasksPerNode: 4, resources: {cpu: 3}
        --mem-per-gpu=1G => error: no GPU");
}

#[test]
fn times() {
    check(
        "#SBATCH",
        "
        -t 90 => walltime: 1h30m
        -t 10:30 => walltime: 11m
        -t 100:00:00 => walltime: 4d4h
        -t 2-12 => walltime: 2d12h
        -t 2-0:30 => walltime: 2d30m
        --time 1-02:03:00 => walltime: 1d2h3m
        -t 0 => walltime: null
        -t UNLIMITED => walltime: null
        -t 2h => error: not a time
        -t 1:2:3:4 => error: not a time
        -t 1:00-2 => error: not a time
        -t 99999-0 => error: not a time",
    );
}

#[test]
fn where_and_when() {
    check("#SBATCH", "
        -p Big_Mem -A PROJ1 --reservation=course => queue: big-mem, account: proj1, placement: {reservation: course}
        -p a,b => error: one queue
        -C 'rome&ib' => placement: {features: [rome, ib]}
        -C a100; --gres=gpu:v100; -C ib => placement: {features: [ib, v100]}
        -C rome|milan => error: cannot choose
        -w n[1-2],n5 -x n9 => tasks: 3, tasksPerNode: 1, placement: {include: 'n[1-2],n5', exclude: n9}
        -w n1,n2; -N 1 => tasks: 1
        -w n1; -N 2 => error: name all 2
        -w ./hosts => error: not a list of nodes
        --exclusive => placement: {exclusive: true}
        --exclusive=topo => error: cannot honour
        --switches=1@1:00:00 => placement: {topology: {within: rack, relaxAfter: 1h}}
        --switches=2 => error: one switch
        -L fluent@db:4,matlab => licenses: {fluent: 4, matlab: 1}
        -a 1-9:2%3 => array: {indices: '1-9:2', parallelism: 3}, env: {SLURM_ARRAY_TASK_COUNT: 5, SLURM_ARRAY_TASK_STEP: 2}
        -a 9-1 => error: backwards
        -d afterok:1:2,afternotok:mesh,3 => after: [{job: 1, outcome: Succeeded}, {job: 2}, {job: mesh, outcome: Failed}, {outcome: Finished}]
        -d afterok:1?afterok:2 => error: all of a job's dependencies
        -d afterok:1_4 => error: one index
        --signal=B:SIGUSR2@120 => signal: {name: USR2, before: 2m}
        --signal=10 => signal: {name: USR1, before: 1m}
        --signal=KILL => error: not one of
        --nice -H => priority: -100, suspend: true
        --begin=16:00 => error: cannot honour
        --sockets-per-node=2 => error: cannot honour
        hetjob => error: alike
        --mail-type=END,FAIL => warning: line 2: --mail-type=END,FAIL has no meaning
        --no-requeue => warning: runs again");
}

#[test]
fn files_and_variables() {
    check("#SBATCH", "
        -J a => output: /work/slurm-77.out, errorOutput: null, workingDir: /work
        -a 1-2 => output: /work/slurm-77_%a.out
        -o %x-%u-%4j.%N; -J '50% b'; -e /e/%%.err => output: '/work/50%% b-ann-0077.%N', errorOutput: /e/%%.err
        -o ../%A_%03a -a 1 -D run => output: /work/77_%3a, workingDir: /work/run
        -o /dev/null => output: null
        -o %q => error: line 2
        --export=NONE,EDITOR,A=$(B) => env: {EDITOR: vi, A: $$(B)}
        --export=ALL => warning: secrets
        --export=NOPE => warning: NOPE is not set");
}

#[test]
fn options_as_people_type_them() {
    check(
        "#SBATCH",
        r#"
        --part=gpu --ntasks 4   # four -n 5 => queue: gpu, tasks: 4
        -Hn4 -J"my #1 job" => suspend: true, tasks: 4, env: {SLURM_JOB_NAME: "my #1 job"}
        --nt=4 => error: ambiguous
        --frobnicate => error: not an option that Berth knows
        -J my job => error: "job" is not an option
        --nodes = 2 => error: line 2
        --time => error: needs a value
        -J "open => error: not closed
        –n 4 => error: word processor"#,
    );
}

#[test]
fn options_for_gpus_may_repeat_each_other_but_not_differ() {
    check("#SBATCH", "
        --gres=gpu:4; --ntasks-per-node=4; --gpus-per-task=1 => tasks: 4, resources: {nvidia.com/gpu: '1'}, resourcesPerNode: null
        --gpus=8; --gpus-per-node=4 => tasks: 2, tasksPerNode: 1, resourcesPerNode: {nvidia.com/gpu: '4'}
        --gpus=4; --gpus-per-task=1 => tasks: 4, resources: {nvidia.com/gpu: '1'}
        --gres=gpu:2080ti => placement: {features: [2080ti]}
        -N 3; --gpus=8; --gpus-per-node=4 => error: different totals
        --gres=gpu:a100:1,gpu:v100:1 => error: one type
        -o a.out; -e /dev/null => output: /work/a.out, errorOutput: /dev/null
    ");
}
