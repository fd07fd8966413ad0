"""Where tools keep credentials. No sandbox shows them, even inside a folder that it shows."""

# Relative to the home folder; `$NAME` is a variable that names a path.
CREDENTIALS = """
    .ssh .aws .gnupg .kube .docker .netrc .git-credentials .pypirc .config/gh .config/gcloud
    .cargo/credentials .cargo/credentials.toml $CARGO_HOME/credentials $CARGO_HOME/credentials.toml
    .gem/credentials .local/share/gem/credentials .cache/huggingface/token
    .cache/huggingface/stored_tokens .m2/settings-security.xml .local/share/uv/credentials
    .ivy2/.credentials .sbt/.credentials .sbt/1.0/credentials.sbt .pub-cache/credentials.json
    .hex/hex.config $HEX_HOME/hex.config .composer/auth.json .stack/upload .dotnet/corefx
    .conan2/credentials.json .conan2/.conan.db .julia/servers .luarocks/upload_config.lua
    .claude .claude.json .codex $CLAUDE_CONFIG_DIR $CODEX_HOME .gemini .copilot $COPILOT_HOME
    Library/Keychains Library/Cookies
"""
