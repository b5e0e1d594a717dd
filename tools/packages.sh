# shellcheck shell=bash
# Sourced by ./run and tests/run: what the build needs, and how to get it.

base_packages=(gcc libc6-dev meson ninja-build pkg-config libglib2.0-dev libjson-c-dev libzstd-dev
	libsystemd-dev libinih-dev libdw-dev libsmartcols-dev libcapstone-dev libiberty-dev
	libseccomp-dev libncurses-dev libdebuginfod1 scdoc zlib1g-dev)
# Where these are missing or too old, meson builds them from subprojects/.
trace_packages=(libtraceevent-dev libtracefs-dev libtracecmd-dev)
# shellcheck disable=SC2034  # For the tests.
build_packages=("${base_packages[@]}" "${trace_packages[@]}")

# NAME:PACKAGE, with the packages of Fedora and RHEL.
rpm_programs=(cc:gcc meson:meson ninja:ninja-build pkg-config:pkgconf-pkg-config)
rpm_libraries=(glib-2.0:glib2-devel json-c:json-c-devel libzstd:libzstd-devel libsystemd:systemd-devel
	inih:inih-devel libdw:elfutils-devel libelf:elfutils-libelf-devel smartcols:libsmartcols-devel
	capstone:capstone-devel libseccomp:libseccomp-devel ncursesw:ncurses-devel zlib:zlib-devel)

# Installs those of the given Debian packages that are missing. Prints to standard error only.
install_packages() {
	local installed package missing=()

	# A renamed package provides its old name.
	installed=$(dpkg-query -Wf '${db:Status-Status} ${Package} ${Provides} \n' | grep '^installed' | tr , ' ')
	for package; do
		[[ $installed == *" $package "* ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	if ((EUID != 0)); then
		echo "These packages are missing; run this with sudo to install them: ${missing[*]}" >&2
		return 1
	fi
	echo "Installing ${missing[*]}" >&2
	apt-get -qq update </dev/null >&2 || :
	DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 install \
		--no-install-recommends "${missing[@]}" </dev/null >/dev/null
}

# Where there is no apt, nothing is installed, and what is missing is named.
name_missing_packages() {
	local pair missing=()

	for pair in "${rpm_programs[@]}"; do
		command -v "${pair%:*}" >/dev/null || missing+=("$pair")
	done
	for pair in "${rpm_libraries[@]}"; do
		pkg-config --exists "${pair%:*}" 2>/dev/null || missing+=("$pair")
	done
	[[ $(cc -print-file-name=libiberty.a 2>/dev/null) == /* ]] || missing+=(libiberty:binutils-devel)
	((${#missing[@]})) || return 0
	if command -v dnf >/dev/null; then
		echo "Some packages are missing. On RHEL, enable CRB and EPEL first. Install them with:"
		echo "  sudo dnf install ${missing[*]#*:}"
	else
		echo "Install these, with their development files, and try again: ${missing[*]%:*}"
	fi >&2
	return 1
}

get_build_packages() {
	if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
		name_missing_packages
		return
	fi
	install_packages "${base_packages[@]}" || return
	pkg-config --exists libtraceevent libtracefs libtracecmd && return
	if apt-cache show libtracecmd-dev &>/dev/null; then
		install_packages "${trace_packages[@]}"
	else
		# meson will download the subprojects, and version 0.56 wants git even for a tarball.
		install_packages ca-certificates git
	fi
}
