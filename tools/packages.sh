# shellcheck shell=bash
# Sourced by ./run and tests/run: what the build needs, and how to get it.

build_packages=(gcc libc6-dev meson ninja-build pkg-config libglib2.0-dev libjson-c-dev
	libzstd-dev libtracefs-dev libtraceevent-dev libtracecmd-dev libsystemd-dev libinih-dev libdw-dev
	libsmartcols-dev libcapstone-dev libiberty-dev libseccomp-dev libncurses-dev libdebuginfod1 scdoc
	zlib1g-dev)
build_libraries=(glib-2.0 json-c libzstd libtracefs libtraceevent libtracecmd libsystemd inih libdw smartcols
	capstone libseccomp ncursesw zlib)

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

# Where there is no apt, all that can be done is to name what is missing.
name_missing_libraries() {
	local name missing=()

	for name in cc meson ninja pkg-config; do
		command -v "$name" >/dev/null || missing+=("$name")
	done
	for name in "${build_libraries[@]}"; do
		pkg-config --exists "$name" 2>/dev/null || missing+=("$name")
	done
	cc -E -include libiberty/demangle.h -xc /dev/null &>/dev/null || missing+=(libiberty)
	((${#missing[@]})) || return 0
	echo "Install these, with their development files, and try again: ${missing[*]}" >&2
	return 1
}

get_build_packages() {
	if command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; then
		install_packages "${build_packages[@]}"
	else
		name_missing_libraries
	fi
}
