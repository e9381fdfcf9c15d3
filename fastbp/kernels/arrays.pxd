from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer


cdef inline char* address(array) except? NULL:
    """Where a C-contiguous array's data lies. The caller keeps the array alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef char* data = <char*>view.buf
    PyBuffer_Release(&view)
    return data
