# Adds to an image the packages that it lacks for its role. trtmatrix writes the two lists into the build context:
# what to install, and pins that keep pip from replacing the software under test.
ARG BASE
FROM ${BASE}

ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
ARG PIP_TRUSTED_HOST

# Workers run as the user who started trtmatrix, whatever this says.
USER 0
COPY requirements.txt constraints.txt /opt/trtmatrix/

# PIP_CONSTRAINT is replaced, since NGC's own file pins every package and so forbids any other version.
RUN PIP_CONSTRAINT=/opt/trtmatrix/constraints.txt PIP_BREAK_SYSTEM_PACKAGES=1 \
    python3 -m pip install --no-cache-dir --disable-pip-version-check --prefer-binary \
    --requirement /opt/trtmatrix/requirements.txt
