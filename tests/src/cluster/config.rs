//! The configuration files of a node's containerd and kubelet.

use std::path::Path;

use serde_json::{Value, json};

use crate::control_plane::pki;
use crate::image::SANDBOX_IMAGE;

pub fn containerd(plugins: &Path, networks: &Path) -> String {
    // A JSON string is a TOML string too.
    let (plugins, networks) = (json!(plugins), json!(networks));
    format!(
        r#"
version = 2
# It would make /opt/containerd on the host.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{SANDBOX_IMAGE}"
cni = {{ bin_dir = {plugins}, conf_dir = {networks} }}
# AppArmor profiles are machine-wide.
disable_apparmor = true
disable_hugetlb_controller = true
# Root may lack CAP_SYS_RESOURCE.
restrict_oom_score_adj = true
"#
    )
}

pub fn kubelet(lab: &Path, cgroup: &Path) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "tlsCertFile": lab.join(pki::SERVER_CERTIFICATE),
        "tlsPrivateKeyFile": lab.join(pki::SERVER_KEY),
        "authentication": {"x509": {"clientCAFile": lab.join(pki::AUTHORITY)}},
        "cgroupRoot": cgroup,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "oomScoreAdj": 0,
        "failSwapOn": false,
        "makeIPTablesUtilChains": false,
        "resolvConf": "",
        // Nothing may count on the usual one.
        "clusterDomain": "lab.example",
        // An image that was collected could not be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        // Renewed every two seconds, well inside the controller manager's grace period.
        "nodeLeaseDurationSeconds": 8,
    })
}
