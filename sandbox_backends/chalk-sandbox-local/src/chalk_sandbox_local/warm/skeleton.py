"""The lower layer of every sandbox's root: empty folders, and an `/etc` made from an allow-list."""

import contextlib
import glob
import os
import stat

from chalk_sandbox_local.warm.messages import HOST

BARE = "/skeleton/bare"  # This goes with an image.
FULL = "/skeleton/full"  # This stands in for one.
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")

_FOLDERS = {
    "etc": 0o755, "etc/pam.d": 0o755, "home": 0o755, "mnt": 0o755, "opt": 0o755, "root": 0o700, "run": 0o755,
    "run/lock": 0o1777, "srv": 0o755, "tmp": 0o1777, "var": 0o755, "var/cache": 0o755, "var/lib": 0o755,
    "var/log": 0o755, "var/tmp": 0o1777,
    "run/postgresql": 0o1777,  # a distribution's Postgres puts its socket here, whoever starts it
}  # fmt: skip
_LINKS = {
    "etc/localtime": "/usr/share/zoneinfo/Etc/UTC",
    "etc/mtab": "/proc/mounts",
    "var/lock": "/run/lock",
    "var/run": "/run",
}
# PHP's own, which PHPUnit and Composer need. The settings of another module may hold a licence key.
_PHP_MODULES = ("ctype", "dom", "iconv", "mbstring", "phar", "simplexml", "tokenizer", "xml", "xmlreader", "xmlwriter")
# What installed programs need in order to work, and nothing that describes the machine or its users. Files in which
# people keep passwords, such as Maven's settings.xml and R's Renviron.site, are left out.
_ETC = (
    "alternatives", "ca-certificates/extracted", "crypto-policies/back-ends", "debian_version", "fonts", "groff",
    "ImageMagick-*", "inputrc", "java", "java-*", "ld.so.cache", "locale.alias", "lsb-release", "magic", "man_db.conf",
    "manpath.config", "maven/logging", "maven/m2.conf", "mime.types", "os-release", "pki/ca-trust/extracted",
    "pki/tls/cert.pem", "pki/tls/certs/ca-bundle.crt", "protocols", "R/ldpaths", "R/Makeconf", "R/Renviron",
    "R/repositories", "services", "shells", "ssl/cert.pem", "ssl/certs/ca-certificates.crt", "ssl/certs/java/cacerts",
    "ssl/openssl.cnf", "terminfo",
    *(f"php/*/cli/conf.d/*-{name}.ini" for name in _PHP_MODULES),
    *(f"php/*/mods-available/{name}.ini" for name in _PHP_MODULES),
)  # fmt: skip
_WRITTEN = {
    "passwd": "root:x:0:0::/root:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "group": "root:x:0:\nnogroup:x:65534:\n",
    "hostname": "chalk\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "timezone": "Etc/UTC\n",
    "gitconfig": "[user]\nname = student\nemail = student@chalk.invalid\n",
    # With this, root can use `su` and `runuser` to start a service as another user.
    "pam.d/other": "auth required pam_rootok.so\naccount required pam_permit.so\nsession required pam_permit.so\n",
}


def build(base: int, hosts: str) -> None:
    for top in (BARE, FULL):
        for name in ("proc", "dev", "sys", ".chalk"):
            os.makedirs(f"{top}/{name}")
    for name, mode in _FOLDERS.items():
        os.mkdir(f"{FULL}/{name}")
        os.chmod(f"{FULL}/{name}", mode)
    for name, target in _LINKS.items():
        os.symlink(target, f"{FULL}/{name}")
    for path in SYSTEM:
        if os.path.islink(HOST + path):
            os.symlink(os.readlink(HOST + path), FULL + path)
    for pattern in _ETC:
        for name in glob.glob(pattern, root_dir=f"{HOST}/etc"):
            os.makedirs(os.path.dirname(f"{FULL}/etc/{name}"), exist_ok=True)
            _copy(f"{HOST}/etc/{name}", f"{FULL}/etc/{name}")
    for name, text in {**_WRITTEN, "hosts": hosts}.items():
        with open(f"{FULL}/etc/{name}", "w", encoding="utf-8") as file:
            file.write(text)
    if base:
        for folder, folders, files in os.walk("/skeleton"):
            for name in folders + files:
                os.lchown(f"{folder}/{name}", base, base)


def _copy(source: str, target: str) -> None:
    """Copy what every user of the machine may read."""
    with contextlib.suppress(PermissionError):
        mode = os.lstat(source).st_mode
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(source), target)
        elif stat.S_ISDIR(mode) and mode & stat.S_IROTH:
            os.mkdir(target)
            for name in os.listdir(source):
                _copy(f"{source}/{name}", f"{target}/{name}")
        elif stat.S_ISREG(mode) and mode & stat.S_IROTH:
            with open(source, "rb") as original, open(target, "wb") as copy:
                copy.write(original.read())
