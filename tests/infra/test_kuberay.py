import gzip
import json
import os
from copy import deepcopy
from importlib import import_module
from pathlib import Path

import pytest
import ray
import yaml
from jsonschema import Draft4Validator

import gradetune

# Maps whose keys are the user's own, so that no schema can know them.
OPEN_MAPS = {
    *("annotations", "labels", "matchLabels", "nodeSelector", "clusterSelector"),
    *("rayStartParams", "requests", "limits"),
}


@pytest.fixture(scope="module")
def manifests(infra):
    """By kind and name. Through JSON, as kubectl sends them, so that aliases become copies."""
    files = sorted((infra / "kuberay").glob("*.yaml"))
    found = [json.loads(json.dumps(one)) for file in files for one in yaml.safe_load_all(file.read_text())]
    return {(one["kind"], one["metadata"]["name"]): one for one in found}


@pytest.fixture(scope="module")
def cluster(manifests):
    return manifests["RayCluster", "gradetune"]


@pytest.fixture(scope="module")
def job(manifests):
    return manifests["RayJob", "qwen3-sweep"]


def groups_of(cluster):
    return [cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]]


def strict(schema):
    """As under `kubectl apply --validate=strict`, an unknown field is an error."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: strict(field) for name, field in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    if "items" in schema:
        schema["items"] = strict(schema["items"])
    return schema


def part(schema, path):
    for name in path.split("."):
        schema = schema["properties"][name]
        schema = schema.get("items", schema)
    return schema


@pytest.fixture(scope="module")
def validators():
    if not (folder := os.environ.get("GRADETUNE_TEST_SCHEMAS")):
        pytest.skip("GRADETUNE_TEST_SCHEMAS names no folder with KubeRay's ray.io_ray{clusters,jobs}.yaml.gz")

    def spec(plural):
        text = gzip.decompress(Path(folder, f"ray.io_{plural}.yaml.gz").read_bytes())
        versions = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]["versions"]
        return part(next(v for v in versions if v["name"] == "v1")["schema"]["openAPIV3Schema"], "spec")

    def resource(version, spec):
        name = {"properties": {"name": {"type": "string"}}}
        fields = {"apiVersion": {"enum": [version]}, "kind": {}, "metadata": name, "spec": spec}
        return Draft4Validator(strict({"properties": fields, "required": list(fields)}))

    # KubeRay's schema embeds Kubernetes' own for a claim and for a policy's rules.
    cluster = spec("rayclusters")
    claim = part(cluster, "headGroupSpec.template.spec.volumes.ephemeral.volumeClaimTemplate.spec")
    rule = part(cluster, "networkPolicy.head.ingressRules")
    policy = {
        "podSelector": part(rule, "from.podSelector"),
        "policyTypes": {"items": {"enum": ["Ingress", "Egress"]}},
        "ingress": {"items": rule},
    }
    return {
        "RayCluster": resource("ray.io/v1", cluster),
        "RayService": resource(
            "ray.io/v1", {"properties": {"serveConfigV2": {"type": "string"}, "rayClusterConfig": cluster}}
        ),
        "RayJob": resource("ray.io/v1", spec("rayjobs")),
        "PersistentVolumeClaim": resource("v1", claim),
        "NetworkPolicy": resource("networking.k8s.io/v1", {"properties": policy}),
    }


def fields_in(value, parent=None):
    """Each field whose name a schema fixes, with the mapping that holds it."""
    if isinstance(value, list):
        for item in value:
            yield from fields_in(item, parent)
    elif isinstance(value, dict) and parent not in OPEN_MAPS:
        for name in list(value):
            yield value, name
            yield from fields_in(value[name], name)


def test_every_manifest_fits_its_schema(manifests, validators):
    assert {kind for kind, _ in manifests} == set(validators)
    for (kind, _), manifest in manifests.items():
        assert [f"{e.json_path}: {e.message}" for e in validators[kind].iter_errors(manifest)] == []


def test_misspelling_any_field_is_caught(manifests, validators):
    tried = 0
    for (kind, _), manifest in deepcopy(manifests).items():
        for holder, name in fields_in(manifest):
            holder[f"{name}x"] = holder.pop(name)
            assert not validators[kind].is_valid(manifest), f"{kind} accepts {name}x"
            holder[name] = holder.pop(f"{name}x")
            tried += 1
    assert tried > 150


@pytest.mark.parametrize("wrong", [{"authOptions": {"mode": "tokens"}}, {"rayVersion": 2.61}])
def test_a_wrong_value_is_caught(cluster, validators, wrong):
    assert not validators["RayCluster"].is_valid(cluster | {"spec": cluster["spec"] | wrong})


def test_drivers_are_told_of_just_the_nodes_that_rays_autoscaler_can_add(cluster):
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    applied = deepcopy(cluster) | {"metadata": {"name": "gradetune", "namespace": "default"}}
    kinds = _derive_autoscaling_config_from_ray_cr(applied)["available_node_types"].values()
    possible = [
        {"number": kind["max_workers"], "cpus": kind["resources"]["CPU"], "gpus": kind["resources"]["GPU"]}
        for kind in kinds
        if kind["resources"].get("CPU")
    ]
    [head] = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"]
    told = {variable["name"]: variable["value"] for variable in head["env"]}["GRADETUNE_MAX_NODES"]
    assert json.loads(told) == possible == [{"number": 4, "cpus": 96, "gpus": 8}]


def test_ray_takes_the_start_parameters_and_leaves_shared_memory_for_nccl(cluster, ray_start_options):
    assert cluster["spec"]["rayVersion"] == ray.__version__
    for group in groups_of(cluster):
        options = ray_start_options(" ".join(f"--{k}={v}" for k, v in group["rayStartParams"].items()))
        [memory] = [v["emptyDir"] for v in group["template"]["spec"]["volumes"] if v["name"] == "shm"]
        assert memory["medium"] == "Memory"
        assert options["object_store_memory"] < int(memory["sizeLimit"].removesuffix("Gi")) * 2**30 / 2


def test_each_pod_mounts_claims_that_exist_and_that_many_nodes_can_share(cluster, manifests):
    for group in groups_of(cluster):
        pod = group["template"]["spec"]
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        mounted = {m["mountPath"]: volumes[m["name"]] for m in pod["containers"][0]["volumeMounts"]}
        assert set(mounted) == {"/shared", "/models", "/dev/shm"}
        for path in ("/shared", "/models"):
            claim = manifests["PersistentVolumeClaim", mounted[path]["persistentVolumeClaim"]["claimName"]]
            assert claim["spec"]["accessModes"] == ["ReadWriteMany"]


def test_the_job_can_reach_the_cluster_and_runs_its_image(cluster, job, manifests):
    selector = {"ray.io/cluster": cluster["metadata"]["name"]}
    policy, submitter = manifests["NetworkPolicy", "gradetune"]["spec"], job["spec"]["submitterPodTemplate"]
    assert job["spec"]["clusterSelector"] == policy["podSelector"]["matchLabels"] == selector
    assert {"podSelector": {"matchLabels": submitter["metadata"]["labels"]}} in policy["ingress"][1]["from"]
    pods = [submitter, *(group["template"] for group in groups_of(cluster))]
    images = {container["image"] for pod in pods for container in pod["spec"]["containers"]}
    assert images == {f"registry.example/gradetune:{gradetune.__version__}"}


def test_the_dashboard_is_private_and_secrets_come_by_reference(cluster, manifests):
    head = cluster["spec"]["headGroupSpec"]
    assert cluster["spec"]["authOptions"] == {"mode": "token"}
    assert head["serviceType"] == "ClusterIP" and not head.get("enableIngress")
    # KubeRay would take a Secret of the cluster's own name for the token's.
    for group in groups_of(cluster):
        [source] = group["template"]["spec"]["containers"][0]["envFrom"]
        assert source["secretRef"]["name"] != cluster["metadata"]["name"]
    named = [holder["name"] for holder, field in fields_in(list(manifests.values())) if field == "value"]
    assert named and not [name for name in named if any(w in name for w in ("TOKEN", "PASSWORD", "KEY"))]


def test_ray_serve_takes_the_services_config_and_builds_its_application(manifests):
    from ray.serve.schema import ServeDeploySchema

    spec = manifests["RayService", "gradetune-grader"]["spec"]
    [application] = ServeDeploySchema(**yaml.safe_load(spec["serveConfigV2"])).applications
    module, _, function = application.import_path.partition(":")
    built = getattr(import_module(module), function)(application.args)
    replicas = built._bound_deployment.init_args[0]._bound_deployment
    [workers] = spec["rayClusterConfig"]["workerGroupSpecs"]
    assert replicas.num_replicas == workers["replicas"]
    limits = workers["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert replicas.ray_actor_options["num_cpus"] == int(limits["cpu"])
