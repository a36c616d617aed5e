//! Job scripts of Slurm, PBS and Grid Engine, submitted as they are.

use anyhow::Result;
use berth_lab::OPENMPI_IMAGE;
use itertools::Itertools;
use serde_json::json;

use super::Site;
use crate::{jobs::assert_mentions, terminal::Terminal};

const SLURM: &str = "\u{feff}#!/bin/bash -eu\r
#SBATCH -J flow -N2 --ntasks-per-node 2   # two on each\r
#SBATCH --mem=300m --time=5:00 --mail-type=END\r
##SBATCH --gres=gpu:1\r
#SBATCH -o %x.out -e %x.err\r
module load solver\r
echo \"once: $SLURM_JOB_NAME $SLURM_NTASKS $SLURM_JOB_NUM_NODES $SLURM_MEM_PER_NODE $1\" '$(HOME) $$'\r
[ \"$PWD\" = \"$SLURM_SUBMIT_DIR\" ] && cat input\r
[ $(scontrol show hostnames $SLURM_JOB_NODELIST | head -1) = $(hostname) ] && echo first\r
echo hosts $(scontrol show hostnames | sort)\r
echo tasks $(srun hostname | sort)\r
echo steps $(srun -n2 -N2 sh -c 'echo $SLURM_PROCID:$LOADED:$(cat input)' | sort)\r
mpirun $SOLVER | grep sum\r
srun $SOLVER | grep sum\r
echo done >&2\r
exit 3\r
";

const PBS_PRO: &str = "#PBS -N wave
#PBS -l select=2:ncpus=2:mpiprocs=2:mem=300MB,walltime=00:05:00
#PBS -j oe
cd $PBS_O_WORKDIR
module load solver
echo $PBS_JOBNAME $(sort $PBS_NODEFILE) $(cat input)
mpiexec $SOLVER | grep sum
mpirun -np 4 -machinefile $PBS_NODEFILE $SOLVER | grep sum
";

const TORQUE: &str = "#!/bin/sh
#PBS -l nodes=1:ppn=2 -t 3-4 -o part.out
echo $PBS_ARRAYID $PBS_NP $(wc -l < $PBS_NODEFILE)
";

const GRID_ENGINE: &str = "#$ -S /bin/bash
#$ -cwd -N fold -j y
#$ -pe pairs 4
#$ -l h_rt=300,h_vmem=150M
module load solver
echo $JOB_NAME $NSLOTS $NHOSTS $(cut -d' ' -f1,2 $PE_HOSTFILE | sort)
mpirun -np $NSLOTS $SOLVER | grep sum
";

const GRID_ENGINE_ARRAY: &str = "#$ -pe fill 3 -t 2-6:4
echo $SGE_TASK_ID $NSLOTS $NHOSTS
";

const SUM: &str = "allreduce: the sum of 1 to 4 is 10";

#[tokio::test]
async fn all_three_dialects_run_once_in_their_folder_and_see_their_whole_allocation() -> Result<()>
{
    let Some(site) = Site::new(2, &[]).await? else { return Ok(()) };
    let ann = Terminal::of(&site.cluster, "ann", "default").await?;
    define_queue(&site, &ann).await?;
    ann.write("input", "data")?;
    let submit = async |script: &str, arguments: &str| {
        ann.write("job.sh", script)?;
        ann.attempt(&format!("berth submit job.sh --wait {arguments}")).await
    };

    let slurm = submit(SLURM, "'a $(b)'").await?;
    let expected = format!(
        "once: flow 4 2 300 a $(b) $(HOME) $$\ndatafirst\nhosts node1 node2\ntasks node1 node1 node2 node2\n\
         steps 0:solver:data 1:solver:data\n{SUM}\n{SUM}"
    );
    assert_eq!((slurm.code, ann.run("cat flow.out").await?), (Some(3), expected), "{slurm:#?}");
    assert_eq!(ann.run("cat flow.err").await?, "done");
    assert_mentions(&slurm.stdout, "hosts node1 node2");
    assert_mentions(&slurm.stderr, "job.sh:3: --mail-type");

    let pbs = submit(PBS_PRO, "").await?;
    assert_eq!(
        pbs.stdout,
        format!("wave node1 node1 node2 node2 data\n{SUM}\n{SUM}\n"),
        "{pbs:#?}"
    );
    assert_eq!(ann.run("cat wave.o*").await?, pbs.stdout.trim());
    assert_eq!(
        submit(TORQUE, "").await?.stdout.lines().sorted().collect_vec(),
        ["[index 3] 3 2 2", "[index 4] 4 2 2"]
    );

    let grid = submit(GRID_ENGINE, "").await?;
    assert_eq!(grid.stdout, format!("fold 4 2 node1 2 node2 2\n{SUM}\n"), "{grid:#?}");
    assert_eq!(ann.run("cat fold.o*").await?, grid.stdout.trim());
    assert_eq!(submit(GRID_ENGINE_ARRAY, "").await?.code, Some(0));
    assert_eq!(ann.run("cat job.sh.o*.2 job.sh.o*.6").await?, "2 3 1\n6 3 1");

    let command = ann.run("berth submit -N2 --wait -- srun hostname | sort").await?;
    assert_eq!(command, "node1\nnode2");
    assert_eq!(ann.run("cat part.out-4").await?, "4 2 2");
    let shell =
        "echo 'module load solver; srun sh -c \"echo \\$LOADED\"' | berth submit -N2 --pty bash";
    assert_eq!(ann.run(shell).await?, "solver\nsolver");
    Ok(())
}

/// With an image, a shared home, `module`, and the site's parallel environments.
async fn define_queue(site: &Site, user: &Terminal) -> Result<()> {
    user.run("chmod 777 .").await?;
    let main =
        json!({"name": "main", "volumeMounts": [{"name": "home", "mountPath": user.folder}]});
    let pod = json!({"containers": [main], "volumes": [{"name": "home", "hostPath": {"path": user.folder}}]});
    let prologue =
        "echo $UNSET >/dev/null; module() { export LOADED=$2 SOLVER=/opt/$2/allreduce; }";
    let spec = json!({
        "defaults": {"image": OPENMPI_IMAGE, "prologue": prologue, "template": {"spec": pod}},
        "siteNames": {"parallelEnvironments": {"pairs": {"slotsPerNode": 2}, "fill": {"oneNode": true}}},
    });
    let queue = json!({"apiVersion": "berth.dev/v1alpha1", "kind": "Queue", "metadata": {"name": "default"}, "spec": spec});
    site.kubectl("wait queue/default --for=create").await?;
    site.cluster.apply(&queue.to_string()).await.map(drop)
}
