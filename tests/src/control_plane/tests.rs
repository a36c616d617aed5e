use k8s_openapi::api::core::v1::Pod;

use super::*;

#[tokio::test]
async fn it_serves_its_owner_and_nobody_else() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.create_namespace("physics").await?;
    let run = ["run", "probe", "--image=none", "--namespace=physics"];
    plane.kubectl().args(run).run().await?;
    let pod = Api::<Pod>::namespaced(plane.client(), "physics").get_opt("probe").await?;
    assert!(pod.is_some());
    assert_eq!(plane.helm().args(["list", "--short"]).run().await?, "");

    let denied = plane.kubectl().args(["get", "pods", "--as=nobody"]).run().await;
    assert!(denied.unwrap_err().to_string().contains("Forbidden"));
    let stranger = kubeconfig::write(&plane.scratch, "stranger", plane.address, User::Token(""))?;
    assert!(!answers(&kubeconfig::read(&stranger).await?.try_into()?, "/readyz").await);
    Ok(())
}
