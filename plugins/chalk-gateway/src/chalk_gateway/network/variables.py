"""The variables that send a sandbox's programs to the proxy."""

from chalk.sdk import SandboxSpec


def proxy_variables(spec: SandboxSpec, port: int, password: str = "") -> dict[str, str]:
    direct = dict.fromkeys(["localhost", "127.0.0.1", "::1", *(word for host in spec.hosts for word in host)])
    login = f"chalk:{password}@" if password else ""
    url = f"http://{login}127.0.0.1:{port}"
    env = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(direct)}
    env |= {name.upper(): value for name, value in env.items()}
    # Otherwise git tries first without its password, and would be taken for the student.
    return env | {"NODE_USE_ENV_PROXY": "1", "GIT_HTTP_PROXY_AUTHMETHOD": "basic"}
