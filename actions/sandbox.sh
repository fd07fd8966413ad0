# Make bubblewrap work on a runner of GitHub's. The actions source this.
if ! command -v bwrap > /dev/null; then
  sudo apt-get update -qq
  sudo apt-get install -y -qq bubblewrap
fi
# Ubuntu 24.04 keeps user namespaces from programs that have no AppArmor profile.
if [ "$(sysctl -ne kernel.apparmor_restrict_unprivileged_userns)" = 1 ]; then
  sudo sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0
fi
# Stop here, or commands and checks would run unconfined.
bwrap --unshare-all --ro-bind / / true
