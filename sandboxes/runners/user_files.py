"""Which files in a home folder a confined command gets. Every other dot entry is hidden.

This module is data only. Paths are relative to the home folder. On macOS, one under `.cache`,
`.config` or `.local/share` also stands for its counterpart under `Library`.
"""

from typing import NamedTuple


class SettingsFile(NamedTuple):
    """A command gets a copy from which the secrets are removed."""

    paths: str  # separated by spaces, like `programs`; `$NAME` is a variable that names a path
    programs: str  # those that read it


# Shown read-only.
TOOLCHAINS = """
    .pyenv .rustup .nvm .fnm .nodenv .volta .asdf .rbenv .rvm .rubies .goenv .jenv .jdks .sdkman
    .ghcup .opam .elan .juliaup .plenv .phpenv .tfenv .rye .linuxbrew .nix-profile .virtualenvs
    .tool-versions .python-version .nvmrc .editorconfig .terminfo .fonts .local/bin .local/lib
    .local/include .local/pipx .local/share/pipx .local/share/mise .local/share/fnm
    .local/share/virtualenvs .local/share/pypoetry .local/share/fonts .local/share/jupyter/kernels
    .gitignore .gitignore_global .gitattributes .gitmessage .config/git/ignore
    .config/git/attributes Library/Python Library/Java Library/Android Library/Fonts
    Library/Developer/Toolchains
"""
CERTIFICATE_VARIABLES = """
    SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO
"""
TOOLCHAIN_VARIABLES = f"""
    RUSTUP_HOME PYENV_ROOT JAVA_HOME GOROOT DOTNET_ROOT ANDROID_HOME NVM_DIR ASDF_DATA_DIR
    SSL_CERT_DIR GIT_TEMPLATE_DIR PIP_CONSTRAINT {CERTIFICATE_VARIABLES}
"""

# Shown copy-on-write. What commands add to them lasts from one command to the next.
CACHES = """
    .cache .npm .yarn .bun .deno .pnpm-store .node-gyp .cargo go .m2 .gradle .ivy2 .sbt .konan
    .gem .bundle .conda .pixi .nuget .dotnet .pub-cache .hex .mix .cabal .stack .composer .julia
    .swiftpm .conan2 .ccache .cpanm .luarocks .nimble .local/share/uv .local/share/pnpm
    .local/share/gem .local/share/NuGet .local/share/pdm .local/share/hatch Library/Caches
"""
CACHE_VARIABLES = """
    XDG_CACHE_HOME UV_CACHE_DIR UV_PYTHON_INSTALL_DIR PIP_CACHE_DIR POETRY_CACHE_DIR
    npm_config_cache NPM_CONFIG_CACHE YARN_CACHE_FOLDER PNPM_HOME DENO_DIR CARGO_HOME GOPATH
    GOMODCACHE GOCACHE GRADLE_USER_HOME NUGET_PACKAGES PUB_CACHE HEX_HOME MIX_HOME GEM_HOME
    COMPOSER_CACHE_DIR CCACHE_DIR STACK_ROOT PLAYWRIGHT_BROWSERS_PATH
"""
# Without mounts, a command's caches start empty, apart from these two lists. The first holds only
# what can be downloaded or built again, and commands really write to it.
DOWNLOADS = """
    .cache/pip .cache/uv .cache/pypoetry/cache .cache/pypoetry/artifacts .cache/yarn .cache/pnpm
    .cache/node/corepack .cache/node-gyp .cache/go-build .cache/deno .cache/composer .npm/_cacache
    .yarn/berry/cache .bun/install/cache .pnpm-store .local/share/pnpm/store .cargo/registry
    .cargo/git go/pkg .m2/repository .m2/wrapper .gradle/caches .gradle/wrapper .ivy2/cache
    .nuget/packages .pub-cache/hosted .hex/packages $CARGO_HOME/registry $CARGO_HOME/git
    $GOPATH/pkg $GOMODCACHE $GOCACHE $UV_CACHE_DIR $PIP_CACHE_DIR $npm_config_cache/_cacache
    $NPM_CONFIG_CACHE/_cacache $PNPM_HOME/store $GRADLE_USER_HOME/caches $GRADLE_USER_HOME/wrapper
    $NUGET_PACKAGES $YARN_CACHE_FOLDER
"""
# The entries of these are shown read-only, and commands can add their own beside them.
DOWNLOADED_PROGRAMS = """
    .local/share/uv/python $UV_PYTHON_INSTALL_DIR .cache/ms-playwright $PLAYWRIGHT_BROWSERS_PATH
    .cache/pypoetry/virtualenvs .cache/Cypress .cache/puppeteer .local/share/gem/ruby .gem/ruby
"""
# Without mounts, these are pointed into the private home, as those of caches and settings are.
FOLDER_VARIABLES = """
    XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM
"""
# And these at the real home.
TOOLCHAIN_FOLDERS = {
    "PYENV_ROOT": ".pyenv",
    "RUSTUP_HOME": ".rustup",
    "RBENV_ROOT": ".rbenv",
    "ASDF_DATA_DIR": ".asdf",
    "VOLTA_HOME": ".volta",
    "MISE_DATA_DIR": ".local/share/mise",
    "PNPM_HOME": ".local/share/pnpm Library/pnpm",
}
# Where, inside a cache, a tool installs programs that the user then expects to have.
INSTALL_FOLDERS = """
    .cargo/bin go/bin .bun/bin .deno/bin .yarn/bin .dotnet/tools .pub-cache/bin .cabal/bin
    .pixi/bin .conda/envs .local/share/uv/tools
"""

# git's own are found by asking git.
SETTINGS = (
    SettingsFile(
        ".npmrc .config/pnpm/rc $NPM_CONFIG_USERCONFIG $npm_config_userconfig",
        "npm npx pnpm yarn bun",
    ),
    SettingsFile(".yarnrc .yarnrc.yml", "yarn"),
    SettingsFile(".bunfig.toml .config/.bunfig.toml", "bun bunx"),
    SettingsFile(".pip/pip.conf .config/pip/pip.conf $PIP_CONFIG_FILE", "pip pip3 pipx"),
    SettingsFile(".config/uv/uv.toml $UV_CONFIG_FILE", "uv uvx"),
    SettingsFile(".config/pypoetry/config.toml", "poetry"),
    SettingsFile(".config/pdm/config.toml", "pdm"),
    SettingsFile(".condarc .mambarc .conda/.condarc $CONDARC", "conda mamba micromamba"),
    SettingsFile(".cargo/config .cargo/config.toml $CARGO_HOME/config.toml", "cargo"),
    SettingsFile(".config/go/env", "go"),
    SettingsFile(".m2/settings.xml", "mvn mvnw"),
    SettingsFile(".gradle/gradle.properties $GRADLE_USER_HOME/gradle.properties", "gradle gradlew"),
    SettingsFile(".gemrc .bundle/config", "gem bundle"),
    SettingsFile(".nuget/NuGet/NuGet.Config .config/NuGet/NuGet.Config", "dotnet nuget"),
    SettingsFile(".cabal/config .stack/config.yaml", "cabal stack"),
    SettingsFile(".bazelrc", "bazel"),
    SettingsFile(".config/mise/config.toml .asdfrc", "mise asdf"),
    SettingsFile(".huskyrc .config/husky/init.sh", "husky"),
    SettingsFile(
        ".config/ruff/ruff.toml .config/ruff/pyproject.toml .config/black .config/mypy/config "
        ".mypy.ini .pylintrc .isort.cfg .prettierrc .rustfmt.toml .clang-format .shellcheckrc "
        ".rubocop.yml .rspec .ignore .config/fd/ignore $RIPGREP_CONFIG_PATH",
        "",
    ),
)

# Tools write these unasked, so nobody misses them.
INCIDENTAL = """
    *history *hsts .viminfo .rnd .gnupg .pki .java .android .kotlin .dart* .flutter* .ipython
    .jupyter .matplotlib .keras .semgrep .vscode* .mozilla .terraform.d .oracle_jre_usage .swt
    .templateengine .aspnet .v8flags* .babel* .yarnrc .local/state .local/share/jupyter
    .local/share/pki .local/share/Microsoft .config/configstore .config/go/telemetry
    .config/matplotlib .config/*-nodejs .config/astro .config/chromium .config/google-chrome*
    .config/Cypress .config/dconf .config/pulse .config/procps .config/turborepo .config/.wrangler
    .config/jgit .config/NuGet .config/libreoffice .config/uv/uv-receipt.json *.lock
    Library/Logs Library/Preferences Library/HTTPStorages Library/*/go/telemetry
"""

# For each agent host: the variable that moves its folder, the folder, and what in it the host
# tells its agent to read. The rest holds credentials and other projects' conversations.
AGENT_FILES = (
    (
        "CLAUDE_CONFIG_DIR",
        ".claude",
        "skills plans commands agents rules CLAUDE.md plugins/cache plugins/marketplaces",
    ),
    ("CODEX_HOME", ".codex", "skills plans prompts AGENTS.md plugins/cache"),
    ("COPILOT_HOME", ".copilot", "skills"),
    ("", ".gemini", "skills"),
    ("", ".agents", "skills"),
)
