//! Whatever a script says, it gets a brief refusal or a spec that the CRD allows.

use berth_crds::HpcJobSpec;
use berth_fuzz::Fuzz;

use crate::{check, script, submit};

const MARKS: &str = "- -- = , : + % @ $ & | ! ( ) [ ] ' # / .. ~ G gb w";

fn fuzz(prefix: &str, samples: &[&str], tokens: &str) {
    let samples = &Vec::from_iter(samples.iter().map(|it| script(prefix, it) + "echo\n"));
    Fuzz { cases: 1500, samples, tokens: &format!("{MARKS} {prefix} {tokens}") }.bytes(|bytes| {
        let (mut fields, warnings) = match submit(bytes) {
            Ok(outcome) => outcome,
            Err(error) => {
                assert!((1..600).contains(&error.text.len()));
                assert!(error.line.is_none_or(|line| (1..=bytes.len()).contains(&line)));
                return false;
            }
        };
        assert!(warnings.iter().all(|it| it.len() < 600));
        fields.as_object_mut().unwrap().remove("env");
        let spec: HpcJobSpec = serde_json::from_value(fields).unwrap();
        assert!((1..=1_000_000).contains(&spec.tasks));
        assert!(spec.tasks_per_node.is_none_or(|each| (1..=spec.tasks).contains(&each)));
        assert!(spec.placement().max_nodes.is_none_or(|most| most >= spec.fewest_nodes()));
        assert!(spec.priority.abs() <= 1_000_000);
        assert!(spec.walltime.is_none_or(|it| it.seconds() < 10_000 * 86_400));
        assert!(spec.resources.values().all(|it| it.0 != "0"), "{:?}", spec.resources);
        assert!(spec.output_files().all(|it| it.starts_with('/') && it.chars().count() <= 1024));
        true
    });
}

#[test]
fn fuzz_slurm() {
    let samples = [
        "-J 'my run' -N 2 --ntasks-per-node=4 -c 2;--mem=1.5G -t 1-12:30:00;-o logs/%x-%4j.out -e ~/%u",
        "-n 8 -N 1-4 --mem-per-cpu=500 --nice=5;--array=1-9:2%3 -o %A_%3a -d afterok:1:2,singleton",
        "-G a100:4 --gpus-per-node=2 --cpus-per-gpu=3 --mem-per-gpu=4G --ntasks-per-node 2",
        "--gres=gpu:2,jobfs:10G,ansys:3 --ntasks-per-gpu=2 -L fluent@db:4 --switches=1@10:00",
        "-G 6 --ntasks-per-gpu=2 --tmp=1T --priority 9 -D /tmp --export=ALL,A=1,EDITOR",
        "-w n[01-04],n7 -x n9 -C a&b -p Big_Mem -A ocean --signal=B:USR1@90 --gpus-per-task=1 -H",
    ];
    fuzz(
        "#SBATCH",
        &samples,
        "-N -n -c -G -w --mem= --exclusive gpu ram infinite afterany %j #PBS",
    );
}

#[test]
fn fuzz_pbs() {
    let samples = [
        "-N run -q long@server;-l select=2:ncpus=8:mpiprocs=4:mem=16gb:ngpus=1;-l place=scatter:excl",
        "-l nodes=2:ppn=8:gpus=1:fast,walltime=01:30:00.5,pmem=2gb -j oe -o host:$HOME/$PBS_JOBID",
        "-l select=1:ncpus=2:host=n1+1:ncpus=2:host=n2 -J 1-9:2 %2 -W depend=afterok:1.a,afterany:2[]",
        "-l procs=6,mem=9gb,ngpus=3,software=fluent+2,ansys=2,jobfs=1gb -t 1-5%2 -v A=1,B='x y' -p 7",
    ];
    fuzz("#PBS", &samples, "-l -W select nodes ncpus ppn mpiprocs mem pack group ram ompthreads");
}

#[test]
fn fuzz_grid_engine() {
    let samples = [
        "-N run -pe smp 4 -l h_rt=1:30:00,s_rt=5000,h_vmem=2G -cwd -j y -o $JOB_NAME.$TASK_ID",
        "-pe mpi28 56-112 -l ram=1g,ansys=2,gpu=1,model=rome -t 1-100:3 -tc 5 -hold_jid a,12",
        "-q all.q@n1,all.q@n2 -soft -l ib -hard -l h=!(n3|n4) -wd $HOME/$USER -v A=1 -p -5 -notify",
    ];
    fuzz("#$", &samples, "-l -pe -clear -binding node mpi h_rt vf excl infinity *");
}

#[test]
fn a_host_list_must_name_a_host() {
    check("#SBATCH", "-w , -G 1 => error: a list of nodes");
}

#[test]
fn tasks_for_each_gpu_cannot_wrap_around_to_one() {
    check("#SBATCH", "-G 1000000 --ntasks-per-gpu=1000000 => error: 1,000,000 tasks at most");
}

#[test]
fn a_nodes_cores_are_not_divided_down_to_nothing() {
    let directives = "--gpus-per-node=1 --cpus-per-gpu=1 --ntasks-per-node=1001";
    check("#SBATCH", &format!("{directives} => error: too many for its cores"));
}
