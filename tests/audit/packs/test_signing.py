"""Signed packs, with keys in the formats that ssh-keygen and openssl write."""

import base64
import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.closing import command, succeeds

STORED = Path(__file__).parents[2] / "stored/format-1/case"
MAKERS = {
    "ed25519": ed25519.Ed25519PrivateKey.generate,
    "ecdsa": lambda: ec.generate_private_key(ec.SECP256R1()),
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
}


def key_files(folder, name, key, *, ssh=True, passphrase=None):
    lock = form.BestAvailableEncryption(passphrase) if passphrase else form.NoEncryption()
    private = form.PrivateFormat.OpenSSH if ssh else form.PrivateFormat.PKCS8
    public = (form.Encoding.PEM, form.PublicFormat.SubjectPublicKeyInfo)
    public = (form.Encoding.OpenSSH, form.PublicFormat.OpenSSH) if ssh else public
    (folder / name).write_bytes(key.private_bytes(form.Encoding.PEM, private, lock))
    (folder / f"{name}.pub").write_bytes(key.public_key().public_bytes(*public))
    return folder / name, folder / f"{name}.pub"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return shutil.copytree(STORED, tmp_path_factory.mktemp("signing") / "case")


@pytest.fixture(scope="module")
def signed(source):
    key = MAKERS["ed25519"]()
    private, public = key_files(source.parent, "ana", key)
    succeeds("report", source, "--out", source.parent / "pack.zip", "--sign", private)
    return source.parent / "pack.zip", key, public


@pytest.fixture
def unzipped(signed, tmp_path):
    shutil.unpack_archive(signed[0], tmp_path / "pack")
    return tmp_path / "pack"


@pytest.mark.parametrize(("kind", "ssh"), [("ed25519", False), ("ecdsa", True), ("rsa", True)])
def test_each_kind_of_key_signs(source, tmp_path, kind, ssh):
    private, public = key_files(tmp_path, "key", MAKERS[kind](), ssh=ssh)
    succeeds("report", source, "--out", tmp_path / "pack.zip", "--sign", private)
    said = succeeds("verify", tmp_path / "pack.zip", "--signer", public).said
    assert "the holder of that key made the pack" in said


def test_the_signature_is_a_detached_jws_of_the_manifest(signed, unzipped):
    header, payload, signature = (unzipped / "manifest.jws").read_bytes().strip().split(b".")
    manifest = base64.urlsafe_b64encode((unzipped / "manifest.json").read_bytes()).rstrip(b"=")
    assert (json.loads(base64.urlsafe_b64decode(header + b"==")), payload) == (
        {"alg": "Ed25519"},
        b"",
    )
    signed[1].public_key().verify(
        base64.urlsafe_b64decode(signature + b"=="), header + b"." + manifest
    )


def test_a_signature_says_nothing_of_who_until_the_key_is_given(signed, tmp_path):
    pack, _, public = signed
    assert "which was not checked" in succeeds("verify", pack).said
    assert "the one given" in succeeds("verify", pack, "--signer", public.read_text()).said
    _, other = key_files(tmp_path, "other", MAKERS["ed25519"]())
    ran = command("verify", pack, "--signer", other)
    assert ran.status == 1
    assert "It is signed by the key SHA256:" in ran.said


def test_an_edit_with_its_digest_put_right_breaks_the_signature(signed, unzipped):
    manifest = json.loads((unzipped / "manifest.json").read_text())
    (unzipped / "report.html").write_bytes(b"All is well.")
    manifest["files"]["report.html"] = sha256(b"All is well.").hexdigest()
    (unzipped / "manifest.json").write_text(json.dumps(manifest))
    ran = command("verify", unzipped, "--signer", signed[2])
    assert ran.status == 1
    assert "is not that of manifest.json" in ran.said


def test_a_missing_signature_fails(signed, unzipped):
    (unzipped / "manifest.jws").unlink()
    assert command("verify", unzipped).status == 1
    ran = command("verify", STORED.parent / "pack.zip", "--signer", signed[2])
    assert ran.status == 1
    assert "It is not signed." in ran.said


def test_a_key_with_a_passphrase(source, tmp_path, monkeypatch):
    private, _ = key_files(tmp_path, "key", MAKERS["ed25519"](), passphrase=b"open")
    report = ("report", source, "--out", tmp_path / "pack.zip", "--sign", private)
    assert "The key has a passphrase" in command(*report).said
    monkeypatch.setenv("TWICE_KEY_PASSPHRASE", "shut")
    assert "The passphrase does not open" in command(*report).said
    monkeypatch.setenv("TWICE_KEY_PASSPHRASE", "open")
    assert "Signed with the key SHA256:" in succeeds(*report).said


def test_the_wrong_half_or_file_is_named_and_nothing_is_written(source, signed, tmp_path):
    pack, _, public = signed
    private = public.with_suffix("")
    for arguments, message in (
        (("report", source, "--out", tmp_path / "p.zip", "--sign", public), "not a private key"),
        (("report", source, "--out", tmp_path / "p.html", "--sign", private), "Only a pack"),
        (("verify", pack, "--signer", private), "is a private key"),
        (("verify", pack, "--signer", pack), "is not a public key"),
        (("verify", pack, "--signer", ""), "cannot be read"),
    ):
        ran = command(*arguments)
        assert ran.status == 2
        assert message in ran.said
    assert not list(tmp_path.iterdir())
