/*!
 * This worker is elkjs 0.13.0, the Eclipse Layout Kernel, copyright Kiel University and others, bundled unchanged under
 * the Eclipse Public License 2.0 (see THIRD-PARTY-LICENSES.txt). Its source is at
 * https://github.com/kieler/elkjs and https://github.com/eclipse-elk/elk.
 */
// elkjs answers layout requests by itself once it is loaded in a worker.
import "elkjs/lib/elk-worker.min.js";
